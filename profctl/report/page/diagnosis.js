// What profctl diagnose says: the findings with their lines, where the time went, and the hottest functions.

const LEDGER_COLOURS = {
  startup: 'sky', compilation: 'violet', checkpoints: 'pink', evaluation: 'teal', epoch_start: 'red', training: 'blue',
  operators: 'blue', python: 'sky', gc: 'pink', input: 'amber', rank: 'violet', gpu: 'green', gil: 'teal', core: 'red', blocked: 'brown',
};

// The folder is paler, so that the eye finds the file and its line.
function placeOf({file, line, function: name, call}) {
  const nameAt = file.lastIndexOf('/') + 1;
  return [
    html('code', {}, html('span.folder', {}, visible(file.slice(0, nameAt))), `${visible(file.slice(nameAt))}:${line}`),
    name && [' in ', html('code', {}, visible(name))],
    call && html('span.call', {}, `, calling ${visible(call)}`),
  ];
}

function locationLine(location) {
  const {is_caller, label, share_percent} = location;
  if (is_caller) return html('p.location.caller', {}, 'called from ', placeOf(location));
  return html('p.location', {}, label ? `In ${visible(label)}, at ` : 'At ', placeOf(location),
    share_percent != null && `: ${share_percent.toFixed(0)}% of that time is in this function`);
}

function findingArticle({title, share_percent, gain_ns, gain_percent, is_once, locations, evidence, advice, stacks}, steps) {
  const stake = share_percent == null ? html('b', {}, '!')
    : [html('b', {}, `${share_percent.toFixed(0)}%`), steps && !is_once ? 'of the step' : 'of the time'];
  return html('article.finding', {},
    html('div.stake', {}, stake),
    stack(html('h3', {}, visible(title)),
      locations.map(locationLine),
      html('p', {}, evidence.map(visible).join(' ')),
      gain_ns != null && html('p', {}, `Replayed without it, ${steps ? 'a step' : 'the recording'} is ` +
        `${duration(gain_ns)} shorter, or ${gain_percent.toFixed(0)}%.`),
      stacks && html('pre', {tabindex: 0}, stacks.split('\n').map(visible).join('\n')),
      advice.map(text => html('p.advice', {}, html('b', {}, 'Try'), visible(text)))));
}

function findingsCard({findings, notes, steps}) {
  return card('Findings', null,
    !findings.length && (steps ? html('p.healthy', {}, `No findings in ${plural(steps, 'step')}. The cards below show where the time went.`)
      : html('p', {}, 'No findings, but the trace has no whole step to judge.')),
    findings.map(finding => findingArticle(finding, steps)),
    notes.map(text => note(visible(text))));
}

const ledgerPart = (key, title, ns, percent) => ({title: capitalised(title), colour: LEDGER_COLOURS[key] ?? 'grey', ns, percent});

// One for each job, and a trace seldom has more.
function goodputCards({rows}) {
  const jobs = [...groupBy(rows.filter(row => row.time_ns > 0), row => row.job)];
  return jobs.map(([job, own]) => card('Goodput: what the run went into', null,
    jobs.length > 1 && note(visible(job)),
    split(own.map(row => ledgerPart(row.activity, row.name, row.time_ns, row.percent)))));
}

function ledgerCard({ledger, steps}) {
  const work = ledger.find(row => row.activity === 'training' && !row.cause);
  const causes = ledger.filter(row => row.cause && row.share_percent > 0);
  return causes.length > 0 && card(`What ${steps ? work.title : 'the time'} went into`, null,
    split(causes.map(row => ledgerPart(row.cause, row.title, row.time_ns, row.share_percent))));
}

function lineShare({share_percent, line_percent}) {
  return share_percent - line_percent >= 1 && `; ${line_percent.toFixed(0)}% at that line`;
}

function hottestCard({hottest}) {
  return hottest.length > 0 && card('Hottest functions after start-up', html('a', {href: '#samples'}, 'Flame graph'),
    html('div.hottest', {}, hottest.map(location => [
      html('b.meter', {style: {'--share': `${location.share_percent}%`}}, format(location.share_percent, 'percent')),
      html('p.location', {}, placeOf(location), lineShare(location)),
    ])));
}
