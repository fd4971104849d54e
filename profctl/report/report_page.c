/* Puts the data into the page. It goes in as base64 of gzip, so no user's text meets the HTML parser. */
#include <errno.h>

#include "gzip.h"
#include "report.h"

#define DATA_MARK "<!--data-->"

extern const char report_page_text[];
__asm__(".pushsection .rodata\n"
        "report_page_text: .incbin \"" PAGE_PATH "\"\n"
        ".byte 0\n"
        ".popsection");

static void add_base64(struct buffer *out, const uint8_t *data, size_t bytes)
{
	static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
	for (size_t at = 0; at < bytes; at += 3) {
		size_t count = MIN(bytes - at, 3);
		uint32_t bits = 0;
		for (size_t i = 0; i < count; i++)
			bits |= (uint32_t)data[at + i] << (16 - 8 * i);
		for (size_t i = 0; i < 4; i++)
			buffer_add_byte(out, i <= count ? alphabet[bits >> (18 - 6 * i) & 63] : '=');
	}
}

int report_page(const struct buffer *json, struct buffer *html, struct error *err)
{
	AUTO_BUFFER struct buffer compressed = {0};
	struct gzip *gzip = gzip_new();
	bool done = gzip_add(gzip, json->data, json->size, true, &compressed);
	gzip_free(gzip);
	if (!done)
		return error_set(err, EIO, "cannot compress the report's data");
	const char *mark = strstr(report_page_text, DATA_MARK);
	buffer_add(html, report_page_text, mark - report_page_text);
	add_base64(html, (const uint8_t *)compressed.data, compressed.size);
	buffer_add_text(html, mark + strlen(DATA_MARK));
	return 0;
}
