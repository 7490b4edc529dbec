/* In each function that works along an axis, x has the shape (outer, count, inner). */
static void sums_over(float *y, const float *x, int outer, int count, int inner, double divisor)
{
    for (int o = 0; o < outer; o++, x += count * inner)
        for (int i = 0; i < inner; i++) {
            double sum = 0.0;
            for (int c = 0; c < count; c++)
                sum += x[c * inner + i];
            *y++ = (float)(sum / divisor);
        }
}

static void sum_over(float *y, const float *x, int outer, int count, int inner)
{
    sums_over(y, x, outer, count, inner, 1.0);
}

static void mean_over(float *y, const float *x, int outer, int count, int inner)
{
    sums_over(y, x, outer, count, inner, count);
}

static void max_over(float *y, const float *x, int outer, int count, int inner)
{
    for (int o = 0; o < outer; o++, x += count * inner)
        for (int i = 0; i < inner; i++) {
            float largest = x[i];
            for (int c = 1; c < count; c++)
                largest = maximum(largest, x[c * inner + i]);
            *y++ = largest;
        }
}

/* These two take up to 8 neighbouring places at once, so that a compiler can use vectors. */
static inline void less_largest(
    float *restrict y, const float *restrict x, int size, int inner, int places)
{
    float largest[8];
    for (int i = 0; i < places; i++)
        largest[i] = x[i];
    for (int c = 0; c < size; c += inner)
        for (int i = 0; i < places; i++)
            largest[i] = x[c + i] > largest[i] ? x[c + i] : largest[i];
    for (int c = 0; c < size; c += inner)
        for (int i = 0; i < places; i++)
            y[c + i] = x[c + i] - largest[i];
}

static inline void over_sum(float *y, int size, int inner, int places)
{
    double sums[8] = {0.0};
    float factors[8];
    for (int c = 0; c < size; c += inner)
        for (int i = 0; i < places; i++)
            sums[i] += y[c + i];
    for (int i = 0; i < places; i++)
        factors[i] = (float)(1.0 / sums[i]);
    for (int c = 0; c < size; c += inner)
        for (int i = 0; i < places; i++)
            y[c + i] *= factors[i];
}

static void softmax(float *y, const float *x, int outer, int count, int inner)
{
    /* GCC's -O2 vectorises only a loop that leaves no rest. */
    const int size = count * inner, blocked = size & ~3, in_eights = inner & ~7;
    for (int o = 0; o < outer; o++, x += size, y += size) {
        for (int i = 0; i < in_eights; i += 8)
            less_largest(y + i, x + i, size, inner, 8);
        for (int i = in_eights; i < inner; i++)
            less_largest(y + i, x + i, size, inner, 1);
        for (int c = 0; c < blocked; c++)
            y[c] = exponential(y[c]);
        for (int c = blocked; c < size; c++)
            y[c] = exponential(y[c]);
        for (int i = 0; i < in_eights; i += 8)
            over_sum(y + i, size, inner, 8);
        for (int i = in_eights; i < inner; i++)
            over_sum(y + i, size, inner, 1);
    }
}

/* Orders two places on a line. NaN is the largest, and among equals the later place is larger. */
static int is_below(const float *line, int step, int a, int b)
{
    const float p = line[a * step], q = line[b * step];
    return p < q || (!(p > q) && (!isnan(p) == !isnan(q) ? a < b : !isnan(p)));
}

/* A heap of places is kept in the floats that will hold the result. */
static int place_at(const float *heap, int step, int node)
{
    int32_t place;
    memcpy(&place, &heap[node * step], sizeof place);
    return place;
}

/* Puts a place at a node, and lets it sink until nothing below it is smaller. */
static void sink(float *heap, int size, int node, int32_t place, const float *line, int step)
{
    while (node < size / 2) {
        int child = 2 * node + 1;
        if (child + 1 < size
            && is_below(line, step, place_at(heap, step, child + 1), place_at(heap, step, child)))
            child++;
        if (is_below(line, step, place, place_at(heap, step, child)))
            break;
        memcpy(&heap[node * step], &heap[child * step], sizeof place);
        node = child;
    }
    memcpy(&heap[node * step], &place, sizeof place);
}

/* Gives the k largest values, or their places, with the largest first. */
static void top_k(float *y, const float *x, int outer, int count, int inner, int k, int values)
{
    for (int o = 0; o < outer; o++, x += count * inner, y += k * inner)
        for (int i = 0; i < inner; i++) {
            const float *line = x + i;
            float *heap = y + i;
            for (int c = k - 1; c >= 0; c--)
                sink(heap, k, c, c, line, inner);
            for (int c = k; c < count; c++)
                if (is_below(line, inner, place_at(heap, inner, 0), c))
                    sink(heap, k, 0, c, line, inner);
            for (int last = k - 1; last >= 0; last--) {
                const int smallest = place_at(heap, inner, 0);
                sink(heap, last, 0, place_at(heap, inner, last), line, inner);
                heap[last * inner] = values ? line[smallest * inner] : (float)smallest;
            }
        }
}

static void gather(
    float *y, const float *x, const int32_t *indices, int outer, int count, int inner, int picks)
{
    for (int o = 0; o < outer; o++, x += count * inner)
        for (int p = 0; p < picks; p++)
            for (int i = 0; i < inner; i++)
                *y++ = x[indices[p] * inner + i];
}

/* Returns 0 if an id lies outside the table. */
static int lookup(float *y, const float *table, const float *ids, int rows, int width, int count)
{
    for (int i = 0; i < count; i++) {
        if (!(ids[i] > -1.0f && ids[i] < (double)rows))
            return 0;
        memcpy(&y[i * width], &table[(int)ids[i] * width], (size_t)width * sizeof(float));
    }
    return 1;
}

/* Adds factor * x to y. The blocks of fixed length let a compiler use vector instructions. */
static inline void add_scaled(float *restrict y, const float *restrict x, float factor, int count)
{
    for (; count >= 4; count -= 4, x += 4, y += 4)
        for (int i = 0; i < 4; i++)
            y[i] += factor * x[i];
    for (int i = 0; i < count; i++)
        y[i] += factor * x[i];
}

/* Each output is a weighted sum of a few inputs along the axis. An index of -1 is unused. */
static void resample(
    float *y, const float *x, const int32_t *indices, const float *factors,
    int outer, int count, int inner, int outputs, int taps)
{
    memset(y, 0, (size_t)(outer * outputs * inner) * sizeof(float));
    for (int o = 0; o < outer; o++, x += count * inner)
        for (int p = 0; p < outputs; p++, y += inner)
            for (int t = p * taps; t < (p + 1) * taps && indices[t] >= 0; t++)
                add_scaled(y, &x[indices[t] * inner], factors[t], inner);
}

static void matmul(float *y, const float *a, const float *b, int rows, int depth, int columns)
{
    memset(y, 0, (size_t)(rows * columns) * sizeof(float));
    for (int r = 0; r < rows; r++, y += columns)
        for (int d = 0; d < depth; d++)
            add_scaled(y, &b[d * columns], *a++, columns);
}

/* Pools each plane of a feature map. It gives the sums, or the maxima and perhaps their places. */
static inline void pool(
    float *sums, float *maxima, float *places, const float *x,
    const int *size, const int *kernel, const int *stride, const int *pad, const int *shape)
{
    const int height = shape[2], width = shape[3];
    for (int plane = 0; plane < shape[0] * shape[1]; plane++, x += height * width)
        for (int top = -pad[0]; top < size[0] * stride[0] - pad[0]; top += stride[0])
            for (int left = -pad[1]; left < size[1] * stride[1] - pad[1]; left += stride[1]) {
                double sum = 0.0;
                float largest = -INFINITY;
                int place = top * width + left;
                for (int r = top < 0 ? 0 : top; r < top + kernel[0] && r < height; r++)
                    for (int c = left < 0 ? 0 : left; c < left + kernel[1] && c < width; c++) {
                        const float value = x[r * width + c];
                        sum += value;
                        if (value > largest || isnan(value)) {
                            largest = value;
                            place = r * width + c;
                        }
                    }
                if (sums) *sums++ = (float)sum;
                if (maxima) *maxima++ = largest;
                if (places) *places++ = (float)place;
            }
}

static void sum_pool(
    float *y, const float *x,
    const int *size, const int *kernel, const int *stride, const int *pad, const int *shape)
{
    pool(y, NULL, NULL, x, size, kernel, stride, pad, shape);
}

static void max_pool(
    float *y, const float *x,
    const int *size, const int *kernel, const int *stride, const int *pad, const int *shape)
{
    pool(NULL, y, NULL, x, size, kernel, stride, pad, shape);
}

static void max_pool_with_places(
    float *y, float *places, const float *x,
    const int *size, const int *kernel, const int *stride, const int *pad, const int *shape)
{
    pool(NULL, y, places, x, size, kernel, stride, pad, shape);
}

/* Adds one number of a kernel times one channel of x to one channel of y.
 * Place p of the windows meets place p * stride + shift of the volume that they slide over.
 * In a convolution y has the windows, and in a transposed one x has them. */
static void add_tap(
    float *y, const float *x, float factor, int transposed,
    const int *windows, const int *volume, const int *stride, const int *shift)
{
    int first[3], end[3];
    for (int a = 0; a < 3; a++) {
        first[a] = shift[a] < 0 ? (stride[a] - 1 - shift[a]) / stride[a] : 0;
        end[a] = (volume[a] - shift[a] + stride[a] - 1) / stride[a];
        end[a] = end[a] < windows[a] ? end[a] : windows[a];
        if (end[a] <= first[a])
            return;
    }
    for (int d = first[0]; d < end[0]; d++)
        for (int r = first[1]; r < end[1]; r++) {
            const int row = (d * stride[0] + shift[0]) * volume[1] + r * stride[1] + shift[1];
            const int v = row * volume[2] + first[2] * stride[2] + shift[2];
            const int w = (d * windows[1] + r) * windows[2] + first[2], count = end[2] - first[2];
            if (stride[2] == 1)
                add_scaled(&y[transposed ? v : w], &x[transposed ? w : v], factor, count);
            else if (transposed)
                for (int c = 0; c < count; c++)
                    y[v + c * stride[2]] += factor * x[w + c];
            else
                for (int c = 0; c < count; c++)
                    y[w + c] += factor * x[v + c * stride[2]];
        }
}

/* A convolution of either direction. Shapes have five axes: a feature map is a volume of depth 1. */
static void slide(
    float *y, const float *x, const float *weight, const int *y_shape, const int *stride,
    const int *pad, const int *dilation, int groups, const int *x_shape, const int *kernel,
    int transposed)
{
    const int *windows = transposed ? x_shape : y_shape, *volume = transposed ? y_shape : x_shape;
    const int x_size = x_shape[2] * x_shape[3] * x_shape[4];
    const int y_size = y_shape[2] * y_shape[3] * y_shape[4];
    const int group_size = volume[1] / groups, taps = kernel[0] * kernel[1] * kernel[2];
    memset(y, 0, (size_t)(y_shape[0] * y_shape[1] * y_size) * sizeof(float));
    for (int n = 0; n < x_shape[0]; n++, x += x_shape[1] * x_size, y += y_shape[1] * y_size)
        for (int pair = 0; pair < windows[1] * group_size; pair++) {
            const int w = pair / group_size; /* the two channels that this kernel connects */
            const int v = w / (windows[1] / groups) * group_size + pair % group_size;
            for (int t = 0; t < taps; t++) {
                const int shift[3] = {
                    t / kernel[2] / kernel[1] * dilation[0] - pad[0],
                    t / kernel[2] % kernel[1] * dilation[1] - pad[1],
                    t % kernel[2] * dilation[2] - pad[2],
                };
                add_tap(
                    &y[(transposed ? v : w) * y_size], &x[(transposed ? w : v) * x_size],
                    weight[pair * taps + t], transposed, windows + 2, volume + 2, stride, shift);
            }
        }
}

static void convolve(
    float *y, const float *x, const float *weight, const int *y_shape, const int *stride,
    const int *pad, const int *dilation, int groups, const int *x_shape, const int *kernel)
{
    slide(y, x, weight, y_shape, stride, pad, dilation, groups, x_shape, kernel, 0);
}

static void deconvolve(
    float *y, const float *x, const float *weight, const int *y_shape, const int *stride,
    const int *pad, const int *dilation, int groups, const int *x_shape, const int *kernel)
{
    slide(y, x, weight, y_shape, stride, pad, dilation, groups, x_shape, kernel, 1);
}

/* Computes one hidden state's share of a recurrent layer's gates. */
static void from_state(
    float *gates, const float *hidden, const float *weight, const float *bias, int size, int count)
{
    matmul(gates, hidden, weight, 1, size, count);
    if (bias)
        add_scaled(gates, bias, 1.0f, count);
}

static void lstm(
    float *sequence, float *hidden, float *memory, float *gates,
    const float *from_input, const float *first_hidden, const float *first_memory,
    const float *weight, const float *bias, const float *projection,
    int backward, int steps, int batch, int size, int cells)
{
    memcpy(memory, first_memory, (size_t)(batch * cells) * sizeof(float));
    for (int b = 0; b < batch; b++, memory += cells) {
        const float *before = &first_hidden[b * size];
        for (int t = 0; t < steps; t++) {
            const int row = (backward ? steps - 1 - t : t) * batch + b;
            float *now = &sequence[row * size], *unprojected = projection ? gates : now;
            from_state(gates, before, weight, bias, size, 4 * cells);
            add_scaled(gates, &from_input[row * 4 * cells], 1.0f, 4 * cells);
            for (int c = 0; c < cells; c++) {
                const float let_in = sigmoid(gates[c]), forget = sigmoid(gates[cells + c]);
                memory[c] = forget * memory[c] + let_in * tanhf(gates[2 * cells + c]);
                unprojected[c] = sigmoid(gates[3 * cells + c]) * tanhf(memory[c]);
            }
            if (projection)
                matmul(now, unprojected, projection, 1, cells, size);
            before = now;
        }
        memcpy(&hidden[b * size], before, (size_t)size * sizeof(float));
    }
}

static void gru(
    float *sequence, float *hidden, float *gates, const float *from_input, const float *first,
    const float *weight, const float *bias, int backward, int steps, int batch, int size)
{
    for (int b = 0; b < batch; b++) {
        const float *before = &first[b * size];
        for (int t = 0; t < steps; t++) {
            const int start = ((backward ? steps - 1 - t : t) * batch + b) * size;
            const float *given = &from_input[3 * start];
            from_state(gates, before, weight, bias, size, 3 * size);
            for (int c = 0; c < size; c++) {
                const float reset = sigmoid(given[c] + gates[c]);
                const float update = sigmoid(given[size + c] + gates[size + c]);
                const float candidate = tanhf(given[2 * size + c] + reset * gates[2 * size + c]);
                sequence[start + c] = candidate + update * (before[c] - candidate);
            }
            before = &sequence[start];
        }
        memcpy(&hidden[b * size], before, (size_t)size * sizeof(float));
    }
}

static void rnn(
    float *sequence, float *hidden, float *gates, const float *from_input, const float *first,
    const float *weight, const float *bias, int has_relu, int backward,
    int steps, int batch, int size)
{
    for (int b = 0; b < batch; b++) {
        const float *before = &first[b * size];
        for (int t = 0; t < steps; t++) {
            const int start = ((backward ? steps - 1 - t : t) * batch + b) * size;
            from_state(gates, before, weight, bias, size, size);
            add_scaled(gates, &from_input[start], 1.0f, size);
            for (int c = 0; c < size; c++)
                sequence[start + c] = has_relu ? relu(gates[c]) : tanhf(gates[c]);
            before = &sequence[start];
        }
        memcpy(&hidden[b * size], before, (size_t)size * sizeof(float));
    }
}
