/* What the stand-ins for the vendors' runtimes share. The test's own process computes each net. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MUST(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "misuse: %s\n", #condition), _exit(70)))

static inline int channel(void)
{
    return atoi(getenv("STAND_IN_SOCKET"));
}

static inline void send_bytes(const void *data, size_t bytes)
{
    MUST(write(channel(), data, bytes) == (ssize_t)bytes);
}

/* A request is a net's stem, then its inputs as floats. The answer is its outputs as floats. */
static inline void send_stem(const char *stem)
{
    send_bytes(stem, strlen(stem));
    send_bytes("\n", 1);
}

static inline void send_float(float x)
{
    send_bytes(&x, sizeof x);
}

static inline float receive_float(void)
{
    float x;
    for (ssize_t got = 0, more; got < 4; got += more)
        MUST((more = read(channel(), (char *)&x + got, (size_t)(4 - got))) > 0);
    return x;
}

/* The call with the number in STAND_IN_FAILS fails. */
static inline int fails(void)
{
    static int calls;
    return getenv("STAND_IN_FAILS") && ++calls == atoi(getenv("STAND_IN_FAILS"));
}
