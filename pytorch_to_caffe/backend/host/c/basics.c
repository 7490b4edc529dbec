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

/* expf to within one unit in the last place. It has no branch, so loops over it are vectorised. */
static inline float exponential(float x)
{
    union { float value; uint32_t bits; } clipped = {x}, whole, low, high;
    /* Past 128 the result is 0 or infinity anyway. */
    const uint32_t past = (0u - ((clipped.bits & 0x7fffffff) - 0x43000001 < 0x3c800000)) >> 1;
    clipped.bits = (clipped.bits & ~past) | (0x43000000 & past);
    /* x = n * log(2) + r. Adding 1.5 * 2^23 leaves n in the last bits. */
    whole.value = clipped.value * 1.44269504f + 12582912.0f;
    const float n = (float)((int32_t)(whole.bits & 0x7fffff) - 0x400000);
    const float r = clipped.value - n * 0.693359375f + n * 2.12194440e-4f;
    const float tail = 1.0f / 24 + r * (1.0f / 120 + r * (1.0f / 720 + r * (1.0f / 5040)));
    /* 2^n may lie outside the range of a float, so it is two factors. */
    low.bits = ((whole.bits >> 1) + 127) << 23;
    high.bits = (whole.bits - (whole.bits >> 1) + 127) << 23;
    return (1.0f + (r + r * r * (0.5f + r * (1.0f / 6 + r * tail)))) * low.value * high.value;
}

/* Rounds half away from zero, and keeps the result in range. NaN gives 0. */
static inline double saturated(double x, double low, double high)
{
    return isnan(x) ? 0.0 : x < low ? low : x > high ? high : round(x);
}

/* Rounds a half up to a whole number in this range. NaN gives 0. It has no call, for vectors. */
static inline int32_t steps(float x, float low, float high)
{
    x += 0.5f;
    x = x == x ? x : 0.0f;
    x = x > low ? x : low;
    x = x < high ? x : high;
    const int32_t whole = (int32_t)x;
    return whole - ((float)whole > x);
}
