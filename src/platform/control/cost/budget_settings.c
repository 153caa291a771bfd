/* The half of budget.h that reads what a person asks for. */
#include <stdio.h>

#include "base/fields.h"
#include "base/money.h"
#include "base/text.h"
#include "platform/control/cost/budget.h"

#define MOST_PERCENT 1000

struct settings {
    const char *name, *period, *user, *label, *webhook;
    uint64_t amount;
    bool is_hard;
    json_t *thresholds;
};

static const struct field fields[] = {
    {"name", FIELD_TEXT, offsetof(struct settings, name)},
    {"amountMicros", FIELD_COUNT, offsetof(struct settings, amount)},
    {"period", FIELD_TEXT, offsetof(struct settings, period)},
    {"user", FIELD_TEXT, offsetof(struct settings, user)},
    {"label", FIELD_TEXT, offsetof(struct settings, label)},
    {"hard", FIELD_SWITCH, offsetof(struct settings, is_hard)},
    {"thresholds", FIELD_LIST, offsetof(struct settings, thresholds)},
    {"webhook", FIELD_TEXT, offsetof(struct settings, webhook)},
    {0},
};

bool budget_init(struct budget *b, const struct project *project, const char *name, struct err *err)
{
    *b = (struct budget){.project = *project, .thresholds = {50, 90, 100}};
    size_t size = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_");
    if (size == 0 || name[size] || size >= sizeof b->name || *name == '-')
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "a budget's name is 1 to 63 lower-case letters, digits, dashes and "
                       "underscores, not \"%s\"",
                       text_shown(slice_of(name)).text);
    memcpy(b->name, name, size);
    return true;
}

static bool set_text(char *room, size_t size, const char *name, const char *text, struct err *err)
{
    return !text || (size_t)snprintf(room, size, "%s", text) < size ||
           err_set(err, ERR_INVALID_ARGUMENT, "the %s may have at most %zu bytes", name, size - 1);
}

/* No job could have any other, so the budget would never count a thing. */
static bool check_label(const char *label, struct err *err)
{
    const char *equals = strchr(label, '=');
    bool ok = !*label || (equals && equals != label);
    for (const char *c = label; ok && *c; c++)
        ok = c == equals || (unsigned char)*c >= 0x80 ||
             strchr("abcdefghijklmnopqrstuvwxyz0123456789-_", *c);
    return ok || err_set(err, ERR_INVALID_ARGUMENT,
                         "the label must be like team=vision, in lower case, not \"%s\"",
                         text_shown(slice_of(label)).text);
}

static bool set_thresholds(struct budget *b, const json_t *list, struct err *err)
{
    bool is_listed[MOST_PERCENT + 1] = {0};
    if (json_array_size(list) > BUDGET_MAX_THRESHOLDS)
        return err_set(err, ERR_INVALID_ARGUMENT, "a budget may have at most %d thresholds",
                       BUDGET_MAX_THRESHOLDS);
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_int_t percent = json_integer_value(json_array_get(list, i));
        if (percent < 1 || percent > MOST_PERCENT)
            return err_set(err, ERR_INVALID_ARGUMENT,
                           "a threshold is a whole percentage from 1 to %d", MOST_PERCENT);
        is_listed[percent] = true;
    }
    int *next = b->thresholds;
    for (int percent = 1; percent <= MOST_PERCENT; percent++)
        if (is_listed[percent])
            *next++ = percent;
    *next = 0;
    return true;
}

bool budget_change(struct budget *b, const json_t *settings, struct err *err)
{
    struct settings s = {.amount = (uint64_t)b->amount, .is_hard = b->is_hard};
    if (!fields_read(settings, fields, &s, err))
        return false;
    if (s.name && strcmp(s.name, b->name) != 0)
        return err_set(err, ERR_INVALID_ARGUMENT, "a budget's name cannot be changed");
    if (s.amount == 0 || s.amount > (uint64_t)MONEY_MOST * MONEY_UNIT)
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "a budget needs an amount above 0, and of at most %.0f", MONEY_MOST);
    b->amount = (int64_t)s.amount;
    b->is_hard = s.is_hard;
    if (s.webhook)
        b->has_webhook = *s.webhook;
    return (!s.period || period_parse(s.period, &b->period, err)) &&
           (!s.thresholds || set_thresholds(b, s.thresholds, err)) &&
           set_text(b->user, sizeof b->user, "user", s.user, err) &&
           set_text(b->label, sizeof b->label, "label", s.label, err) && check_label(b->label, err);
}
