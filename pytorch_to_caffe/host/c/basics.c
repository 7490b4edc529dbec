static inline float where(int condition, float chosen, float otherwise)
{
    return condition ? chosen : otherwise;
}

/* NaN wins, as in PyTorch. */
static inline float maximum(float a, float b)
{
    return a < b || isnan(b) ? b : a;
}

static inline float minimum(float a, float b)
{
    return a > b || isnan(b) ? b : a;
}

/* Rounds half away from zero, and keeps the result in range. NaN gives 0. */
static inline double saturated(double x, double low, double high)
{
    return isnan(x) ? 0.0 : x < low ? low : x > high ? high : round(x);
}
