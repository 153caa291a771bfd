#include "platform/control/pool/warm_plans.h"

#include "base/mem.h"
#include "platform/access/isolation.h"
#include "platform/control/pool/options.h"
#include "platform/control/pool/shapes.h"

/* One pool's part. */
struct drafter {
    const struct policy *policy;
    const struct pool_record *pool;
    struct warm_plans *all;
    struct warm_plan like;
    size_t standbys_left;
    bool is_isolated; /* its project's jobs start cold, and a standby would have a network */
};

static const char *keep(struct warm_plans *all, const char *text)
{
    return arena_copy(&all->arena, slice_of(text)).data;
}

static struct warm_plan *find_or_add_plan(struct drafter *d, struct warm_image *image,
                                          struct machine_size size)
{
    struct warm_plans *all = d->all;
    struct replica_plan replica = {"standby", image->image};
    replica_plan_resize(&replica, size);
    for (struct warm_plan *p = all->plans + image->first_plan; p < all->plans + all->count; p++)
        if (p->gang.replicas->cpus == replica.cpus &&
            p->gang.replicas->memory_bytes == replica.memory_bytes)
            return p;
    struct replica_plan *kept = arena_alloc(&all->arena, sizeof *kept);
    *kept = replica;
    all->plans = mem_resize(all->plans, all->count, all->count + 1, sizeof *all->plans);
    all->plans[all->count] = d->like;
    all->plans[all->count].gang.replicas = kept;
    image->plan_count++;
    return &all->plans[all->count++];
}

/* A job with accelerators starts cold, and no shape needs more standbys than it has replicas. */
static void add_image(struct drafter *d, const char *name, size_t standbys)
{
    struct warm_plans *all = d->all;
    struct warm_image image = {d->pool->id, keep(all, name), all->count,
                               .is_barred = standbys && d->is_isolated};
    for (size_t i = 0; i < shape_count(d->pool->resource); i++) {
        struct shape s = shape_at(d->pool->resource, i);
        struct machine m = machine_of(d->policy, s.machine_spec, DEFAULT_MACHINE_TYPE);
        struct warm_plan *plan = find_or_add_plan(d, &image, policy_charge(d->policy, m.size));
        size_t wanted = m.accelerators.count || d->is_isolated ? 0 : (size_t)s.most;
        size_t more = MIN(MIN(wanted, standbys - plan->count), d->standbys_left);
        plan->count += more;
        d->standbys_left -= more;
    }
    all->images = mem_resize(all->images, all->image_count, all->image_count + 1, sizeof image);
    all->images[all->image_count++] = image;
}

/* The modules are meant for the images that the options name, if they name any. */
static bool add_pool(const struct yard *yard, struct txn *t, struct pool_record *p, void *context,
                     struct err *err)
{
    struct warm_plans *all = context;
    struct path buckets;
    if (!buckets_project_folder(yard->site.buckets, &p->project, &buckets, err))
        return false;
    json_array_append(all->held, p->options);
    struct pool_options o = pool_options_of(p->options);
    struct drafter d = {&yard->policy, p, all, .standbys_left = POOL_MAX_STANDBYS,
                        .is_isolated = isolation_holds(t, p->project.number)};
    d.like = (struct warm_plan){.gang = {.project_id = keep(all, p->project.id),
                                         .bucket_folder = keep(all, buckets.text),
                                         .replica_count = 1,
                                         .pool = keep(all, p->name)},
                                .generation = p->boot,
                                .modules = o.preload};
    size_t standbys = json_array_size(o.preload) ? o.standbys : 0;
    struct cursor c = sql_query(
        t, "SELECT image, is_named FROM pool_images WHERE pool = ? ORDER BY image", sql_int(p->id));
    while (cursor_next(&c))
        add_image(&d, cursor_text(&c, 0),
                  cursor_int(&c, 1) || !json_array_size(o.images) ? standbys : 0);
    return true;
}

bool warm_plans_load(const struct yard *yard, struct txn *t, struct warm_plans *all,
                     struct err *err)
{
    all->held = json_array();
    struct cursor up = sql_query(t, "SELECT name FROM pools WHERE is_up ORDER BY id");
    return pool_records_visit(yard, up, add_pool, all, err);
}

void warm_plans_fini(struct warm_plans *all)
{
    free(all->plans);
    free(all->images);
    json_decref(all->held);
    arena_fini(&all->arena);
    *all = (struct warm_plans){0};
}
