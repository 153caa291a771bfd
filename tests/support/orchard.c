#include "support/orchard.h"

#include "base/rng.h"
#include "support/scratch.h"

#define SOILS 6

static void add_row(struct buf *text, enum orchard_label label, struct rng *rng)
{
    static const double soil_effects[SOILS] = {0.5, -0.5, 0.1, 0.4, -0.4, -0.1};
    double sun = 2 * rng_uniform(rng) - 1, rain = 2 * rng_uniform(rng) - 1;
    unsigned soil = (unsigned)rng_below(rng, SOILS);
    bool has_rain = rng_below(rng, 10) > 0;
    double crop = sun + (has_rain ? rain / 2 : 0.5) + soil_effects[soil];

    buf_printf(text, "%.3f,", sun);
    if (has_rain)
        buf_printf(text, "%.3f", rain);
    buf_printf(text, ",soil %c,", 'a' + soil);
    if (label == ORCHARD_NUMBER)
        buf_printf(text, "%.3f\n", 100 + 10 * crop);
    else if (label == ORCHARD_THREE_CLASSES && crop > 0.5)
        buf_printf(text, "rich\n");
    else
        buf_printf(text, "%s\n", crop > -0.2 ? "fair" : "poor");
}

struct path orchard_write(enum orchard_label label)
{
    struct buf text = BUF_WITH_LIMIT(MIB);
    struct rng rng = {1};
    buf_add(&text, SLICE("sun,rain,soil,y\n"));
    for (size_t i = 0; i < ORCHARD_ROWS; i++)
        add_row(&text, label, &rng);
    struct path path = scratch_file("orchard.csv", buf_slice(&text));
    buf_fini(&text);
    return path;
}

struct train_settings orchard_settings(const char *data, const char *out)
{
    struct train_settings settings = train_settings_default();
    settings.data_name = data;
    settings.out = out;
    settings.data.target = "y";
    return settings;
}

bool orchard_train(const struct train_settings *settings, const struct observer *observer,
                   struct train_result *result, struct err *err)
{
    struct table *table = table_open(settings->data_name, PART_TRAINING, &settings->data.read, err);
    bool ok = table && train(table, settings, observer, result, err);
    table_close(table);
    return ok;
}
