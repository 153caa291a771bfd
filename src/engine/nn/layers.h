/* layers.h: what each kind of node computes. For net.c alone. */
#pragma once
#include "engine/nn/net.h"

struct layer {
    /* Fills net->values[index]. */
    void (*forward)(struct net *net, size_t index);
    /* From net->value_gradients[index], fills the gradients of its parameters and inputs. */
    void (*backward)(struct net *net, size_t index);
};

const struct layer *layer_of(enum layer_kind kind);
