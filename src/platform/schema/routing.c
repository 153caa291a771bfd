/* Finding a route. The rules are in order of their last literal segment, so bisecting for each
 * segment of a path finds the few rules that could match it. */
#include "platform/schema/routing.h"

#include "platform/schema/segments.h"
#include "platform/schema/tables.h"

const struct method *routing_find_grpc(const char *path)
{
    return path[0] == '/' ? method_find(slice_of(path + 1)) : NULL;
}

enum api_version routing_grpc_version(const char *path)
{
    return slice_starts_with(slice_of(path), SLICE("/" VERTEX_V1BETA1)) ? API_V1BETA1 : API_V1;
}

struct rule_key {
    struct slice anchor, verb, http_method;
};

static int compare_with_rule(const struct rule_key *key, const struct http_rule *rule)
{
    int order = text_compare(key->anchor, rule->anchor);
    order = order ? order : text_compare(key->verb, rule->verb);
    return order ? order : text_compare(key->http_method, rule->http_method);
}

static bool matches(struct slice pattern, const struct slice *segments, size_t count)
{
    for (; pattern.size && count; segments++, count--) {
        struct slice wanted = slice_take_until(&pattern, '/');
        if (slice_equal(wanted, SLICE("**"))) {
            for (size_t taken = 1; taken <= count; taken++)
                if (matches(pattern, segments + taken, count - taken))
                    return true;
            return false;
        }
        if (!slice_equal(wanted, SLICE("*")) && !slice_equal(wanted, *segments))
            return false;
    }
    return pattern.size == 0 && count == 0;
}

static const struct http_rule *find_rule(const struct rule_key *key, const struct segments *path)
{
    size_t low = 0, high = schema_rule_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (compare_with_rule(key, &schema_rules[middle]) > 0)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < schema_rule_count && compare_with_rule(key, &schema_rules[low]) == 0; low++)
        if (matches(slice_of(text_at(schema_rules[low].pattern)), path->items, path->count))
            return &schema_rules[low];
    return NULL;
}

bool routing_find_rest(const char *http_method, const char *path, struct rest_route *route)
{
    struct segments segments;
    if (!segments_split(path, &segments))
        return false;
    *route = (struct rest_route){.is_beta = slice_equal(segments.items[0], SLICE("v1beta1"))};
    if (route->is_beta || slice_equal(segments.items[0], SLICE("ui")))
        segments.items[0] = SLICE("v1");

    /* The latest anchor is the most particular. But a rule with ** yields to any other, so that an
     * endpoint may be called "operations". */
    for (size_t i = segments.count; i-- > 0;) {
        struct rule_key key = {segments.items[i], segments.verb, slice_of(http_method)};
        const struct http_rule *rule = find_rule(&key, &segments);
        bool is_exact = rule && !strstr(text_at(rule->pattern), "**");
        if (is_exact || !route->rule)
            route->rule = rule;
        if (is_exact)
            break;
    }
    route->method = route->rule ? &schema_methods[route->rule->method] : NULL;
    return route->rule != NULL;
}
