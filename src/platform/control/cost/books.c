#include "platform/control/cost/books.h"

#include <stdio.h>

struct books books_of(struct txn *t)
{
    struct books books = {0};
    struct cursor c = sql_query(t, "SELECT currency, revision FROM books");
    if (cursor_next(&c)) {
        snprintf(books.currency, sizeof books.currency, "%s", cursor_text(&c, 0));
        books.revision = cursor_int(&c, 1);
    }
    return books;
}

void books_touch(struct txn *t)
{
    sql_run(t, "UPDATE books SET revision = revision + 1");
}

static bool has_sums(struct txn *t)
{
    struct cursor c =
        sql_query(t, "SELECT 1 FROM budgets UNION ALL SELECT 1 FROM tabs WHERE hourly "
                     "UNION ALL SELECT 1 FROM usage WHERE cost");
    return cursor_next(&c);
}

/* SQLite reads the rate's text as the number that it spells. */
static void convert(struct txn *t, double rate)
{
    char text[32];
    snprintf(text, sizeof text, "%.17g", rate);
    struct sql_value by = sql_text(text);
    sql_run(t, "UPDATE usage SET cost = round(cost * ?)", by);
    sql_run(t, "UPDATE tabs SET hourly = round(hourly * ?)", by);
    sql_run(t, "UPDATE OR IGNORE alerts SET amount = max(round(amount * ?), 1)", by);
    /* With no period, a budget is counted afresh. */
    sql_run(t, "UPDATE budgets SET amount = max(round(amount * ?), 1), end_day = 0", by);
}

bool books_open(struct txn *t, const struct prices *prices, struct err *err)
{
    struct books books = books_of(t);
    if (!prices->currency || strcmp(prices->currency, books.currency) == 0)
        return true;
    if (*books.currency && has_sums(t)) {
        double rate = json_get_number(prices->exchange, books.currency);
        if (rate <= 0)
            return err_set(err, ERR_INVALID_ARGUMENT,
                           "prices: the costs and budgets so far are in %s; to convert them to %s, "
                           "add `exchange: {%s: RATE}`",
                           books.currency, prices->currency, books.currency);
        convert(t, rate);
    }
    sql_run(t, "UPDATE books SET currency = ?", sql_text(prices->currency));
    return true;
}
