// Shows a sheet as a table that can be sorted and searched.

const FIRST_ROWS = 25, MORE_ROWS = 200, SEARCH_FROM_ROWS = 8;

const isText = column => column.unit === 'name' || column.unit === 'word';

function tableCell(row, column, indented) {
  const value = row[column.key], text = format(value, column.unit);
  if (column.unit === 'name') {
    const indent = indented && column.key === 'name' ? 16 * (row.depth ?? 0) : 0;
    return html('td.name', {style: {'--indent': `${indent}px`}}, html('div', {title: text, tabindex: -1}, text));
  }
  if (column.unit === 'percent' && value != null) return html('td.meter', {style: {'--share': `${value}%`}}, text);
  return html(`td.${column.unit}`, {}, text);
}

// Cells with no value come last in either direction.
function sortedRows(rows, {column, descending}) {
  return [...rows].sort((left, right) => {
    const a = left[column.key], b = right[column.key];
    if (a == null || b == null) return (a == null) - (b == null);
    return (isText(column) ? a.localeCompare(b, 'en', {numeric: true}) : a - b) * (descending ? -1 : 1);
  });
}

function tableCard(sheet) {
  if (!sheet.rows.length) return card(sheet.title, null, empty(sheet.why_empty));
  const columns = sheet.columns.filter(column => column.shown), searched = columns.filter(isText);
  const body = html('tbody'), count = html('span.note.grow', {role: 'status'});
  const more = button('Show more', () => draw(limit += MORE_ROWS));
  let order = null, words = [], limit = FIRST_ROWS;

  function matches(row) {
    const text = searched.map(column => row[column.key]).join('\n').toLowerCase();
    return words.every(word => text.includes(word));
  }

  function draw() {
    const rows = (order ? sortedRows(sheet.rows, order) : sheet.rows).filter(matches);
    const indented = !order && !words.length, shown = rows.slice(0, limit);
    replace(body, shown.map(row => html('tr', {}, columns.map(column => tableCell(row, column, indented)))));
    columns.forEach((column, i) => {
      if (order?.column !== column) heads[i].removeAttribute('aria-sort');
      else heads[i].setAttribute('aria-sort', order.descending ? 'descending' : 'ascending');
    });
    more.hidden = shown.length === rows.length;
    count.textContent = (rows.length ? `${format(shown.length)} of ${plural(rows.length, 'row')}.` : 'No row matches.') +
      (sheet.omitted_rows ? ` The report leaves out ${format(sheet.omitted_rows)} more; profctl summary has them all.` : '');
  }

  // A third click brings back the first order, which for modules is their tree.
  function sortBy(column) {
    const first = !isText(column) && column.unit !== 'id';
    if (order?.column !== column) order = {column, descending: first};
    else order = order.descending === first ? {column, descending: !first} : null;
    draw();
  }

  const heads = columns.map(column =>
    html(`th.${column.unit}`, {scope: 'col'}, button(column.title, () => sortBy(column))));
  const long = sheet.rows.length >= SEARCH_FROM_ROWS;
  const search = long && searched.length > 0 && searchBox('Search', event => {
    words = event.target.value.toLowerCase().split(/\s+/).filter(Boolean);
    draw();
  });
  draw();
  return card(sheet.title, search,
    html('div.scroll', {}, html('table', {}, html('thead', {}, html('tr', {}, heads)), body)),
    long && html('div.bar', {}, count, more));
}
