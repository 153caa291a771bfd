#include "platform/router/router.h"

#include "base/clock.h"
#include "base/entropy.h"
#include "base/mem.h"
#include "platform/router/state.h"

void router_lock(struct router *router)
{
    pthread_mutex_lock(&router->lock);
    router->now = clock_seconds();
}

void router_unlock(struct router *router)
{
    pthread_mutex_unlock(&router->lock);
}

void router_unlock_on_loop(struct router *router)
{
    bool has_news = router->has_news;
    router->has_news = false;
    router_unlock(router);
    if (has_news)
        router->notify(router->context);
}

static void tend_endpoint(struct served_endpoint *endpoint)
{
    for (struct model *m = TAILQ_FIRST(&endpoint->models); m; m = TAILQ_NEXT(m, link)) {
        for (struct replica *r = TAILQ_FIRST(&m->replicas); r; r = TAILQ_NEXT(r, link)) {
            if (m->router->is_closing)
                delivery_break_off(r);
            health_watch(r);
        }
        routing_clear(m);
        routing_stir(m);
    }
}

static void tend(struct router *router)
{
    for (struct router_request *request; (request = TAILQ_FIRST(&router->asked));) {
        TAILQ_REMOVE(&router->asked, request, link);
        routing_begin(router, request);
    }
    for (size_t i = 0; i < router->endpoint_count; i++)
        if (router->endpoints[i]->needs_tending)
            tend_endpoint(router->endpoints[i]);
    table_sweep(router);
}

static void on_tend(void *owner)
{
    struct router *router = owner;
    router_lock(router);
    router->is_tend_posted = false;
    if (!router->is_closing)
        tend(router);
    router_unlock_on_loop(router);
}

void router_tend_soon(struct router *router, struct served_endpoint *endpoint)
{
    if (endpoint)
        endpoint->needs_tending = true;
    if (!router->loop || router->is_tend_posted || router->is_closing)
        return;
    router->is_tend_posted = true;
    loop_post(router->loop, &router->tend);
}

static void visit_models(struct router *router, void (*visit)(struct model *model))
{
    for (size_t i = 0; i < router->endpoint_count; i++)
        for (struct model *model = TAILQ_FIRST(&router->endpoints[i]->models); model;
             model = TAILQ_NEXT(model, link))
            visit(model);
}

static void mark_for_tending(struct model *model)
{
    model->endpoint->needs_tending = true;
}

static void drop_turn(struct model *model)
{
    if (model->turn)
        event_free(model->turn);
    model->turn = NULL;
}

/* It is the last to leave, since any other member may yet bring a request. */
static void on_stop(void *owner, bool at_once)
{
    struct router *router = owner;
    if (router->member.loop->member_count > 1)
        return;
    router_lock(router);
    router->is_closing = true;
    if (!router->is_tend_posted && router->inspection_count == 0) {
        visit_models(router, mark_for_tending);
        tend(router);
        visit_models(router, drop_turn);
        member_leave(&router->member);
        router->loop = NULL;
        router->is_closing = false;
    }
    router_unlock(router);
}

void router_join(struct router *router, struct loop *loop)
{
    router_lock(router);
    router->loop = loop;
    member_join(&router->member, loop, on_stop, router);
    visit_models(router, mark_for_tending);
    router_tend_soon(router, NULL);
    router_unlock(router);
}

struct router *router_new(void (*notify)(void *context), void *context)
{
    struct router *router = NEW(struct router);
    pthread_mutex_init(&router->lock, NULL);
    pthread_cond_init(&router->answered, NULL);
    router->notify = notify;
    router->context = context;
    router->tend = (struct task){on_tend, router};
    TAILQ_INIT(&router->asked);
    entropy_fill(&router->rng, sizeof router->rng);
    return router;
}

void router_free(struct router *router)
{
    if (!router)
        return;
    workers_stop(router->inspectors);
    for (size_t i = 0; i < router->endpoint_count; i++)
        router_withdraw(router, router->endpoints[i]->name);
    table_sweep(router);
    tenants_free(router);
    free(router->endpoints);
    pthread_cond_destroy(&router->answered);
    pthread_mutex_destroy(&router->lock);
    free(router);
}

struct question {
    struct router *router;
    unsigned status;
    struct buf *response;
    struct err *err;
    bool is_settled, is_answered;
};

static void on_answer(void *context, const struct router_reply *reply)
{
    struct question *q = context;
    q->is_settled = true;
    q->is_answered = !reply->failure;
    q->status = reply->status;
    if (reply->failure)
        *q->err = *reply->failure;
    else
        buf_add(q->response, reply->body);
    pthread_cond_broadcast(&q->router->answered);
}

bool router_ask(struct router *router, const char *endpoint, const char *model, struct slice body,
                unsigned *status, struct buf *response, struct err *err)
{
    struct question q = {router, .response = response, .err = err};
    struct router_request request = {endpoint,          model,         "application/json",  body,
                                     .done = on_answer, .context = &q, .is_uncounted = true};
    router_lock(router);
    if (router->loop && !router->is_closing) {
        TAILQ_INSERT_TAIL(&router->asked, &request, link);
        router_tend_soon(router, NULL);
        while (!q.is_settled)
            pthread_cond_wait(&router->answered, &router->lock);
    } else {
        err_format(err, ERR_UNAVAILABLE, "the server is starting or stopping");
    }
    router_unlock(router);
    *status = q.status;
    return q.is_answered && buf_check(response, "the model's answer", err);
}
