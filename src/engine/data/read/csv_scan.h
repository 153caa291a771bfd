/* csv_scan.h: cuts one record of delimited text into fields (RFC 4180, with the usual liberties:
 * any line end, spaces around fields, and a bare quote inside an unquoted field). Much TSV has no
 * quoting at all, so there a quote that opens a field and does not close it is plain text. */
#pragma once
#include "engine/data/read/cell.h"

struct csv_syntax {
    char separator;        /* ' ' means any run of spaces and tabs; '\n' means one column */
    bool backslash_quotes; /* \" inside quotes, as MySQL and Spark write */
};

enum csv_status {
    CSV_RECORD,
    CSV_NEEDS_MORE, /* the record may go on past the text; never when `text_ends_file` */
    CSV_UNCLOSED_QUOTE,
    CSV_TOO_MANY_FIELDS,
};

/* A zeroed record is ready to use. */
struct csv_record {
    struct cell *fields; /* point into the text */
    size_t count, capacity;
    size_t filled;  /* fields that are not empty */
    size_t size;    /* in bytes, with its line end */
    uint64_t lines; /* that it covers */
    bool has_line_end, has_quotes, has_escapes;
    bool has_stray_quote; /* text follows a closing quote */
};

void csv_record_fini(struct csv_record *record);

enum csv_status csv_scan(struct csv_syntax syntax, struct slice text, bool text_ends_file,
                         struct csv_record *record);

/* Whether it is only a line drawn across the table, such as ---+--- from a database shell. */
bool csv_record_is_rule(const struct csv_record *record);

/* Undoes the escapes in the fields, by overwriting the text that they were scanned from. */
void csv_unescape(struct csv_syntax syntax, struct csv_record *record);
