#include "platform/control/image_pins.h"

json_t *image_pins_of(struct txn *t, const char *log)
{
    json_t *pins = NULL;
    struct cursor c =
        sql_query(t, "SELECT image, digest FROM image_pins WHERE log = ?", sql_text(log));
    while (cursor_next(&c)) {
        pins = pins ? pins : json_object();
        json_object_set_new(pins, cursor_text(&c, 0), json_string(cursor_text(&c, 1)));
    }
    return pins;
}

json_t *image_pins_observe(struct executor *e, const struct attempt *a)
{
    json_t *pins = NULL;
    for (const struct replica *r = a->replicas; r < a->replicas + a->count; r++) {
        json_t *pin = r->has_changed ? e->pin(e, a->gang.text, r->name) : NULL;
        if (pins && pin)
            json_object_update_new(pins, pin);
        else if (pin)
            pins = pin;
    }
    return pins;
}

void image_pins_save(struct txn *t, const struct workload *w, const json_t *pins)
{
    /* Its deployment may have gone, and a later one may take the same name. */
    if (!pins || (w->kind->is_service && w->is_cancelled))
        return;
    sql_run(t, "INSERT OR IGNORE INTO image_pins SELECT ?, key, value FROM json_each(?)",
            sql_text(w->log), sql_json(pins));
}

void image_pins_note(struct txn *t, json_t *provenance)
{
    json_t *pins = image_pins_of(t, path_name(json_get_string(provenance, "job")));
    json_t *digest = json_object_get(pins, json_get_string(provenance, "image"));
    if (digest)
        json_object_set(provenance, "imageDigest", digest);
    json_decref(pins);
}
