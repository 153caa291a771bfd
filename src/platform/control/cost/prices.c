#include "platform/control/cost/prices.h"

#include <math.h>

#include "base/fields.h"
#include "base/money.h"
#include "base/text.h"

#define MOST_HOURLY 1e8 /* units; ten years of that still fit in 64 bits */
#define YEAR_HOURS 8766

struct section {
    const char *currency;
    double cpu, memory_gib, spot, electricity_kwh;
    json_t *machine, *machine_types, *accelerators, *exchange;
};

static const struct field section_fields[] = {
    {"currency", FIELD_TEXT, offsetof(struct section, currency), true},
    {"cpu", FIELD_NUMBER, offsetof(struct section, cpu)},
    {"memory_gib", FIELD_NUMBER, offsetof(struct section, memory_gib)},
    {"spot", FIELD_NUMBER, offsetof(struct section, spot)},
    {"electricity_kwh", FIELD_NUMBER, offsetof(struct section, electricity_kwh)},
    {"machine", FIELD_MAP, offsetof(struct section, machine)},
    {"machine_types", FIELD_MAP, offsetof(struct section, machine_types)},
    {"accelerators", FIELD_MAP, offsetof(struct section, accelerators)},
    {"exchange", FIELD_MAP, offsetof(struct section, exchange)},
    {0},
};

struct owned {
    double purchase_price, lifetime_years, watts;
};

static const struct field owned_fields[] = {
    {"purchase_price", FIELD_NUMBER, offsetof(struct owned, purchase_price), true},
    {"lifetime_years", FIELD_NUMBER, offsetof(struct owned, lifetime_years), true},
    {"watts", FIELD_NUMBER, offsetof(struct owned, watts)},
    {0},
};

static bool read_number(const char *name, double number, double most, int64_t *micros,
                        struct err *err)
{
    return (number <= most && money_of_number(number, micros)) ||
           err_set(err, ERR_INVALID_ARGUMENT, "\"%s\" must be from 0 to %.0f",
                   text_shown(slice_of(name)).text, most);
}

static bool read_owned(const json_t *entry, double kwh_price, double *hourly, struct err *err)
{
    struct owned o = {0};
    if (!json_is_object(entry))
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "it must be a price for an hour, or like "
                       "{purchase_price: 9000, lifetime_years: 4, watts: 400}");
    if (!fields_read(entry, owned_fields, &o, err))
        return false;
    if (o.purchase_price < 0 || o.watts < 0 || o.lifetime_years <= 0)
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "its lifetime must be above 0, and nothing may be below 0");
    if (o.watts > 0 && isnan(kwh_price))
        return err_set(err, ERR_INVALID_ARGUMENT, "\"watts\" needs a price: set electricity_kwh");
    *hourly = o.purchase_price / (o.lifetime_years * YEAR_HOURS) +
              (o.watts > 0 ? o.watts / 1000 * kwh_price : 0);
    return true;
}

static bool read_price(const struct section *s, const char *name, const json_t *entry,
                       int64_t *price, struct err *err)
{
    double hourly = json_number_value(entry);
    if (!json_is_number(entry) && !read_owned(entry, s->electricity_kwh, &hourly, err))
        return err_wrap(err, "%s", text_shown(slice_of(name)).text);
    return read_number(name, hourly, MOST_HOURLY, price, err);
}

static bool read_table(const struct section *s, json_t *entries, json_t *table, struct err *err)
{
    const char *name;
    json_t *entry;
    json_object_foreach(entries, name, entry) {
        int64_t price;
        if (!read_price(s, name, entry, &price, err))
            return false;
        json_object_set_new(table, name, json_integer(price));
    }
    return true;
}

/* Half of what the site's own machine costs goes on its CPUs, and half on its memory. */
static bool add_own_machine(struct prices *p, const struct section *s, struct machine_size machine,
                            struct err *err)
{
    int64_t price = 0;
    if (s->machine && !read_price(s, "machine", s->machine, &price, err))
        return false;
    p->cpu += llround((double)price / 2 * 1000 / (double)MAX(machine.millicpus, 1));
    p->gib += llround((double)price / 2 * (double)GIB / (double)MAX(machine.memory_bytes, 1));
    return true;
}

/* A mistyped name would make the real one free. */
static bool check_names(const struct section *s, const struct policy *policy, struct err *err)
{
    const char *name;
    json_t *entry;
    struct machine_size size;
    json_object_foreach(s->machine_types, name, entry)
        if (!policy_find_size(policy, name, &size))
            return err_set(err, ERR_INVALID_ARGUMENT,
                           "\"%s\" is not one of Google's machine types, nor in jobs.machine_types",
                           text_shown(slice_of(name)).text);
    json_object_foreach(s->accelerators, name, entry)
        if (!accelerator_check_name(name, err))
            return false;
    json_object_foreach(s->exchange, name, entry)
        if (!(json_number_value(entry) > 0))
            return err_set(err, ERR_INVALID_ARGUMENT, "\"exchange\" must be like {USD: 0.92}");
    return true;
}

static bool check_currency(const char *code, struct err *err)
{
    return (strlen(code) == 3 && strspn(code, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") == 3) ||
           err_set(err, ERR_INVALID_ARGUMENT, "\"currency\" must be three capitals, such as EUR");
}

bool prices_read(struct prices *p, const json_t *section, const struct policy *policy,
                 struct err *err)
{
    *p = (struct prices){.machine_types = json_object(), .accelerators = json_object()};
    if (!section)
        return true;
    struct section s = {.spot = 1, .electricity_kwh = NAN};
    int64_t checked;
    bool ok = fields_read(section, section_fields, &s, err) && check_currency(s.currency, err) &&
              read_number("cpu", s.cpu, MOST_HOURLY, &p->cpu, err) &&
              read_number("memory_gib", s.memory_gib, MOST_HOURLY, &p->gib, err) &&
              read_number("spot", s.spot, 1, &p->spot_millionths, err) &&
              (isnan(s.electricity_kwh) ||
               read_number("electricity_kwh", s.electricity_kwh, MOST_HOURLY, &checked, err)) &&
              check_names(&s, policy, err) && add_own_machine(p, &s, policy->machine, err) &&
              read_table(&s, s.machine_types, p->machine_types, err) &&
              read_table(&s, s.accelerators, p->accelerators, err);
    p->currency = s.currency;
    p->exchange = s.exchange;
    return ok || err_wrap(err, "prices");
}

void prices_fini(struct prices *p)
{
    json_decref(p->machine_types);
    json_decref(p->accelerators);
}

static __int128_t share_of(__int128_t price, int64_t part, int64_t whole)
{
    return (price * part + whole / 2) / whole;
}

int64_t prices_hourly(const struct prices *p, const struct policy *policy,
                      const struct allotment *given)
{
    const json_t *of_type = json_object_get(p->machine_types, given->machine_type);
    struct machine_size whole;
    __int128_t price =
        of_type && policy_find_size(policy, given->machine_type, &whole)
            ? share_of(json_integer_value(of_type), given->size.millicpus, whole.millicpus)
            : share_of(p->cpu, given->size.millicpus, 1000) +
                  share_of(p->gib, given->size.memory_bytes, (int64_t)GIB);
    price += (__int128_t)given->accelerator_count *
             json_integer_value(json_object_get(p->accelerators, given->accelerator));
    if (given->is_spot)
        price = share_of(price, p->spot_millionths, MONEY_UNIT);
    return (int64_t)MIN(price, (__int128_t)MOST_HOURLY * MONEY_UNIT);
}
