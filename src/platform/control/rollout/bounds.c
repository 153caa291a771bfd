#include "platform/control/rollout/bounds.h"

#include <math.h>

#define HALVINGS 36

static double log_gamma(double x)
{
    int sign;
    return lgamma_r(x, &sign);
}

/* Between a chance whose log likelihood is above `least` and one whose is not. */
static double find_edge(double hits, double misses, double least, double inside, double outside)
{
    for (int i = 0; i < HALVINGS; i++) {
        double p = (inside + outside) / 2;
        if (hits * log(p) + misses * log1p(-p) > least)
            inside = p;
        else
            outside = p;
    }
    return outside;
}

/* Robbins (1970), "Statistical methods related to the law of the iterated logarithm": the
 * likelihood under a mixture, here Beta(1/2, 1/2), over that under the true chance is a martingale,
 * and so ever passes 1 / risk with a chance of at most `risk`. */
struct interval bounds_of_share(uint64_t hits, uint64_t trials, double risk)
{
    if (trials == 0)
        return (struct interval){0, 1};
    double k = (double)hits, n = (double)trials;
    double mixture = log_gamma(k + 0.5) + log_gamma(n - k + 0.5) - log_gamma(n + 1) - log(M_PI);
    double least = mixture + log(risk);
    return (struct interval){hits == 0 ? 0 : find_edge(k, n - k, least, k / n, 0),
                             hits == trials ? 1 : find_edge(k, n - k, least, k / n, 1)};
}

double bounds_normal_z(double risk)
{
    double low = 0, high = 40;
    for (int i = 0; i < HALVINGS; i++) {
        double z = (low + high) / 2;
        if (erfc(z / M_SQRT2) / 2 > risk)
            low = z;
        else
            high = z;
    }
    return high;
}
