#include "platform/control/cost/webhook_store.h"

#include <stdio.h>

#include "platform/access/vault.h"

static void forget_unsealed(struct txn *t, const struct budget *b)
{
    sql_run(t, "DELETE FROM unsealed_webhooks WHERE budget = ?", sql_int(b->id));
}

/* The value is the secret, a space and the URL. */
bool webhook_store(struct txn *t, const struct yard *yard, const struct budget *b,
                   const struct webhook *hook, struct err *err)
{
    char value[sizeof *hook];
    snprintf(value, sizeof value, "%s %s", hook->secret.text, hook->url);
    forget_unsealed(t, b);
    return vault_put(&(struct vault){t, yard->site.keys_folder, &b->project},
                     &(struct secret){SECRET_WEBHOOK, b->name, value}, "", err);
}

static void fill(struct webhook *hook, struct slice secret, const char *url)
{
    snprintf(hook->secret.text, sizeof hook->secret.text, "%.*s", (int)secret.size, secret.data);
    snprintf(hook->url, sizeof hook->url, "%s", url);
}

bool webhook_load(struct txn *t, const struct yard *yard, const struct budget *b,
                  struct webhook *hook, struct err *err)
{
    json_t *value = vault_reveal(&(struct vault){t, yard->site.keys_folder, &b->project},
                                 SECRET_WEBHOOK, b->name, err);
    if (!value)
        return false;
    struct slice url = json_slice(value), secret = slice_take_until(&url, ' ');
    fill(hook, secret, url.data);
    json_decref(value);
    return true;
}

void webhook_forget(struct txn *t, const struct budget *b)
{
    struct err absent;
    forget_unsealed(t, b);
    (void)!vault_delete(&(struct vault){t, .project = &b->project}, SECRET_WEBHOOK, b->name,
                        &absent);
}

static bool find_unsealed(struct txn *t, struct budget *b, struct webhook *hook)
{
    struct cursor c = sql_query(t, "SELECT budget, secret, url FROM unsealed_webhooks");
    if (!cursor_next(&c))
        return false;
    fill(hook, cursor_bytes(&c, 1), cursor_text(&c, 2));
    return budget_load(t, cursor_int(&c, 0), b);
}

bool webhooks_seal(struct txn *t, const struct yard *yard, struct err *err)
{
    struct budget b;
    struct webhook hook;
    while (find_unsealed(t, &b, &hook))
        if (!webhook_store(t, yard, &b, &hook, err))
            return false;
    return true;
}
