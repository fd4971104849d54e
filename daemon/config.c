#include "config.h"

#include <ctype.h>
#include <errno.h>
#include <ini.h>
#include <stdio.h>

#include "export.h"
#include "text.h"
#include "units.h"

struct parser {
	struct config *config;
	FILE *file;
	int line, failed_line;
	bool new_section;
	struct error *err;
};

/* inih takes an indented line for the rest of the value above, and splits a long one; systemd does neither.
 */
static char *read_line(char *line, int size, void *context)
{
	struct parser *parser = context;
	if (parser->failed_line || !fgets(line, size, parser->file))
		return NULL;
	parser->line++;
	size_t indent = strspn(line, " \t");
	bool whole = strchr(line, '\n') || feof(parser->file);
	memmove(line, line + indent, strlen(line) - indent + 1);
	parser->new_section |= *line == '[';
	if (whole)
		return line;
	if (*line == '#' || *line == ';') {
		for (int next = 0; next != EOF && next != '\n';)
			next = fgetc(parser->file);
		return line;
	}
	parser->failed_line = parser->line;
	error_set(parser->err, EINVAL, "the line is too long or is not UTF-8 text; the most is %d bytes",
	          size - 2);
	return NULL;
}

/* HistorySize, history_size and history-size are one key. */
static char *canonical_key(const char *key)
{
	struct buffer out = {0};
	for (const unsigned char *at = (const unsigned char *)key; *at; at++) {
		if (out.size && isupper(*at) && islower(at[-1]))
			buffer_add_byte(&out, '-');
		buffer_add_byte(&out, *at == '_' ? '-' : tolower(*at));
	}
	buffer_text(&out);
	return out.data;
}

static int take_format(void *context, char *name, struct error *err)
{
	struct rule *rule = context;
	const struct export_format *format = export_find_format(name, err);
	if (format && strcmp(format->name, "profd") != 0) /* that one is always written */
		*ARRAY_PUSH(&rule->formats) = format;
	return format ? 0 : -EINVAL;
}

static int start_rule(struct parser *parser, const char *name)
{
	ARRAY_EACH (rule, &parser->config->rules)
		if (strcmp(rule->spec.name, name) == 0)
			return error_set(parser->err, EINVAL, "the rule '%s' is already at line %d", name,
			                 rule->line);
	struct rule *rule = ARRAY_PUSH(&parser->config->rules);
	rule->line = parser->line;
	return capture_spec_set(&rule->spec, "name", name, parser->err);
}

static int set_rule(struct parser *parser, const char *name, const char *key, const char *value)
{
	struct config *config = parser->config;
	if (parser->new_section || config->rules.count == 0) {
		int result = start_rule(parser, name);
		if (result < 0)
			return result;
	}
	struct rule *rule = &config->rules.items[config->rules.count - 1];
	if (strcmp(key, "format") == 0 || strcmp(key, "formats") == 0)
		return parse_list(value, take_format, rule, parser->err);
	return capture_spec_set(&rule->spec, key, value, parser->err);
}

static int parse_metrics_interval(const char *text, int64_t *ret_ns, struct error *err)
{
	int result = parse_duration(text, ret_ns, err);
	if (result == 0 && *ret_ns && *ret_ns < 100 * NS_PER_MS)
		return error_set(err, EINVAL, "'%s' is too short: give 100ms or more, or 0 for no metrics",
		                 text);
	return result;
}

static int set(struct parser *parser, const char *section, const char *key, const char *value)
{
	if (strncasecmp(section, "rule ", 5) == 0)
		return set_rule(parser, section + 5 + strspn(section + 5, " "), key, value);
	if (strcasecmp(section, "daemon") != 0)
		return error_set(parser->err, EINVAL, "it is in [%s]: use [Daemon] or [Rule NAME]", section);
	if (strcmp(key, "metrics-interval") == 0)
		return parse_metrics_interval(value, &parser->config->metrics_interval_ns, parser->err);
	return error_set(parser->err, EINVAL, "there is no such setting");
}

static int take_entry(void *context, const char *section, const char *key, const char *value)
{
	struct parser *parser = context;
	AUTO_FREE char *canonical = canonical_key(key);
	size_t length = strlen(value);
	bool quoted = length >= 2 && *value == '"' && value[length - 1] == '"';
	AUTO_FREE char *bare = xmemdup(value + quoted, length - (quoted ? 2 : 0));
	AUTO_FREE char *title = xstrdup(section);
	int result = set(parser, text_trim(title), canonical, bare);
	parser->new_section = false;
	if (result < 0) {
		parser->failed_line = parser->line;
		error_wrap(parser->err, result, "%s", key);
	}
	return result == 0;
}

int config_load(struct config *config, const char *path, struct error *err)
{
	*config = (struct config){.metrics_interval_ns = 15 * NS_PER_S};
	if (!path)
		return 0;
	struct parser parser = {.config = config, .file = fopen(path, "re"), .err = err};
	if (!parser.file)
		return error_errno(err, errno, "cannot open the config file %s", path);
	int bad_line = ini_parse_stream(read_line, &parser, take_entry, &parser);
	int read_failure = ferror(parser.file) ? errno : 0;
	fclose(parser.file);
	if (read_failure)
		return error_errno(err, read_failure, "cannot read the config file %s", path);
	if (bad_line && bad_line != parser.failed_line)
		return error_set(err, EINVAL, "%s:%d: expected [Section] or Key=value", path, bad_line);
	if (parser.failed_line)
		return error_wrap(err, -EINVAL, "%s:%d", path, parser.failed_line);
	ARRAY_EACH (rule, &config->rules)
		if (capture_spec_finish(&rule->spec, err) < 0)
			return error_wrap(err, -EINVAL, "%s:%d: rule '%s'", path, rule->line,
			                  rule->spec.name);
	return 0;
}

void config_done(struct config *config)
{
	ARRAY_EACH (rule, &config->rules)
		free(rule->formats.items);
	free(config->rules.items);
}
