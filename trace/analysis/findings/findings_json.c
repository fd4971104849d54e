/* Writes findings as data, for scripts and the report. */
#include "findings.h"
#include "json.h"
#include "units.h"

/* A `scale` of 10 keeps one decimal. */
static void pack_rounded(struct buffer *out, const char *key, double value, double scale)
{
	if (isnan(value))
		pack_nil(out, key);
	else
		pack_double(out, key, round(value * scale) / scale);
}

static void pack_locations(struct buffer *out, const char *key, const finding_locations *locations)
{
	size_t list = pack_array(out, key);
	ARRAY_EACH (location, locations) {
		size_t map = pack_map(out, NULL);
		pack_text(out, "file", location->file);
		pack_int(out, "line", location->line);
		pack_text(out, "function", location->function);
		pack_rounded(out, "share_percent", 100 * location->share, 10);
		if (location->line_share > 0)
			pack_rounded(out, "line_percent", 100 * location->line_share, 10);
		pack_text(out, "call", location->call);
		pack_text(out, "label", location->label);
		pack_bool(out, "is_caller", location->is_caller);
		pack_close(out, map);
	}
	pack_close(out, list);
}

static void pack_finding(struct buffer *out, const struct finding *finding)
{
	size_t map = pack_map(out, NULL);
	pack_text(out, "kind", finding->kind);
	pack_text(out, "title", finding->title);
	pack_rounded(out, "share_percent", 100 * finding->share, 10);
	pack_rounded(out, "cost_ns", finding->cost_ns, 1);
	/* A replay is no more exact than this, and its last digits depend on how the graph was cut. */
	pack_rounded(out, "gain_ns", round(finding->gain_ns / NS_PER_US) * NS_PER_US, 1);
	pack_rounded(out, "gain_percent", 100 * finding->gain_ns / finding->replayed_ns, 10);
	pack_bool(out, "is_once", finding->is_once);
	pack_text(out, "job", finding->job);
	size_t ranks = pack_array(out, "ranks");
	for (size_t i = 0; i < finding->ranks.count; i++)
		pack_int(out, NULL, finding->ranks.items[i]);
	pack_close(out, ranks);
	pack_text(out, "phase", finding->phase);
	pack_locations(out, "locations", &finding->locations);
	pack_texts(out, "evidence", finding->evidence.items, finding->evidence.count);
	pack_texts(out, "advice", finding->advice.items, finding->advice.count);
	pack_text(out, "stacks", finding->stacks);
	size_t numbers = pack_map(out, "numbers");
	buffer_add(out, finding->numbers.data, finding->numbers.size);
	pack_close(out, numbers);
	pack_close(out, map);
}

void findings_pack_list(const struct findings *findings, struct buffer *out, const char *key)
{
	size_t list = pack_array(out, key);
	for (size_t i = 0; i < findings->list.count; i++)
		pack_finding(out, &findings->list.items[i]);
	pack_close(out, list);
}

static void pack_ledger(const struct findings *findings, struct buffer *out)
{
	size_t list = pack_array(out, "ledger");
	ARRAY_EACH (row, &findings->ledger) {
		bool is_cause = row->cause != LEDGER_CAUSES;
		size_t map = pack_map(out, NULL);
		pack_text(out, "activity", ledger_activity_key(row->activity));
		pack_text(out, "cause", is_cause ? ledger_cause_key(row->cause) : NULL);
		pack_text(out, "title",
		          is_cause ? ledger_cause_title(row->cause)
		                   : ledger_activity_title(row->activity, findings->work_name));
		pack_rounded(out, "time_ns", row->ns, 1);
		pack_rounded(out, "share_percent",
		             100 * row->ns / (is_cause ? findings->training_ns : findings->wall_ns), 10);
		pack_close(out, map);
	}
	pack_close(out, list);
}

void findings_json(const struct findings *findings, struct buffer *out)
{
	AUTO_BUFFER struct buffer packed = {0};
	size_t map = pack_map(&packed, NULL);
	findings_pack_list(findings, &packed, "findings");
	pack_int(&packed, "processes", (int64_t)findings->processes);
	pack_int(&packed, "steps", (int64_t)findings->steps);
	pack_rounded(&packed, "step_ns", findings->step_ns, 1);
	pack_ledger(findings, &packed);
	pack_locations(&packed, "hottest", &findings->hottest);
	pack_texts(&packed, "notes", findings->notes.items, findings->notes.count);
	pack_close(&packed, map);
	AUTO_UNPACKED struct unpacked value = {0};
	unpack(&value, packed.data, packed.size);
	json_object(out, &value.root);
}
