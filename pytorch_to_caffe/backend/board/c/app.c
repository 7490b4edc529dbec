/* Runs the deployment on files or on a stream, and prints one line of JSON for each frame. */
#define _POSIX_C_SOURCE 200809L
#include "model.h"

#include <ctype.h>
#include <errno.h>
#include <libgen.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

extern const board_model model;
extern const board_runner RUNNER;

static const char USAGE[] =
    "usage: app [OPTION]... FILE...   PPM or PGM images. Without a file, standard input is read.\n"
    "  --raw FORMAT:WxH   raw frames instead, as in nv12:1920x1080. Also rgb, bgr, grey and nv21\n"
    "  --names FILE       the name of each class, one on a line\n"
    "  --folder FOLDER    the deployment. By default it is where app is\n"
    "  --self-test        checks each step against stored values, and prints its time as CSV\n"
    "An input that is no image is read as raw float32.\n";

typedef struct {
    char **paths;
    FILE *file;
    const char *name;
    long frames;     /* read from this file */
    board_frame raw; /* its width is 0 if the files have headers */
} source;

static board b;
static volatile sig_atomic_t is_stopped;
static char **names;
static size_t name_count;

static void stop(int number)
{
    is_stopped = number;
}

/* Moves on to where the next frame starts. It gives 0 at the end of the last file, and -1 on failure. */
static int has_more(source *s, int skips_spaces)
{
    for (;;) {
        int c = EOF;
        while (s->file && (c = getc(s->file)) != EOF && skips_spaces && isspace(c))
            ;
        if (is_stopped)
            return 0;
        if (c != EOF)
            return ungetc(c, s->file), 1;
        if (s->file && ferror(s->file))
            return -board_fail(&b, "Cannot read %s: %s.", s->name, strerror(errno));
        if (s->file && !s->frames)
            return -board_fail(&b, "%s holds no frame.", s->name);
        if (s->file && s->file != stdin)
            fclose(s->file);
        s->file = NULL;
        s->frames = 0;
        if (!*s->paths)
            return 0;
        s->name = *s->paths++;
        if (!(s->file = strcmp(s->name, "-") ? fopen(s->name, "rb") : stdin))
            return -board_fail(&b, "Cannot read %s: %s.", s->name, strerror(errno));
        s->name = s->file == stdin ? "standard input" : s->name;
    }
}

/* Reads a number and the space after it. It gives -1 if there is none. */
static long next_number(FILE *file)
{
    int c, is_comment = 0;
    long number = 0;
    while ((c = getc(file)) != EOF && (is_comment || isspace(c) || c == '#'))
        is_comment = c == '#' || (is_comment && c != '\n' && c != '\r');
    if (!isdigit(c))
        return -1;
    for (; isdigit(c) && number < 100000000; c = getc(file))
        number = 10 * number + c - '0';
    return c == EOF || isspace(c) ? number : -1;
}

/* Gives the largest level, or 0 on failure. */
static long read_header(source *s, board_frame *frame, int *is_text)
{
    const int letter = getc(s->file), kind = getc(s->file);
    if (letter != 'P' || kind <= 0 || !strchr("2356", kind))
        return !board_fail(
            &b, "%s is no PPM or PGM image. Convert it, as with: ffmpeg -i IMAGE frame.ppm. "
            "For frames without a header, give --raw.", s->name);
    const long width = next_number(s->file), height = next_number(s->file), white = next_number(s->file);
    if (width < 1 || height < 1 || white < 1)
        return !board_fail(&b, "The header of %s is broken: it needs a width, a height and a largest level.", s->name);
    if (width > BOARD_LONGEST_SIDE || height > BOARD_LONGEST_SIDE)
        return !board_fail(&b, "%s is %ldx%ld, and a side has at most %d pixels.", s->name, width, height, BOARD_LONGEST_SIDE);
    if (white > 255)
        return !board_fail(&b, "%s has more than 8 bits, and the model takes 8. Convert it.", s->name);
    frame->format = kind == '2' || kind == '5' ? BOARD_GREY : BOARD_RGB;
    frame->width = (int)width;
    frame->height = (int)height;
    *is_text = kind < '5';
    return white;
}

/* Reads the next frame into memory that it keeps. With floats above 0, it reads so many of those. */
static int read_frame(source *s, board_frame *frame, size_t floats)
{
    void *memory = (void *)frame->data;
    long white = 255;
    int is_text = 0;
    *frame = s->raw;
    frame->data = memory;
    if (floats)
        frame->format = BOARD_FLOATS;
    else if (!s->raw.width && !(white = read_header(s, frame, &is_text)))
        return 1;
    const size_t pixels = (size_t)frame->width * (size_t)frame->height, halves[] = {6, 6, 2, 3, 3, 0};
    frame->bytes = floats * sizeof(float) + pixels * halves[frame->format] / 2;
    uint8_t *data = realloc(memory, frame->bytes);
    if (!data)
        return board_fail(&b, "There is no memory for a frame of %zu bytes.", frame->bytes);
    frame->data = data;
    size_t got = is_text ? 0 : fread(data, 1, frame->bytes, s->file);
    for (long number; is_text && got < frame->bytes && (number = next_number(s->file)) >= 0;)
        data[got++] = (uint8_t)(number < white ? number : white);
    s->frames++;
    if (got < frame->bytes)
        return board_fail(
            &b, "Frame %ld of %s is cut short: it has %zu of %zu bytes.%s", s->frames, s->name, got,
            frame->bytes, s->raw.width ? " Check the format and the size in --raw." : "");
    for (size_t n = 0; white < 255 && n < got; n++)
        data[n] = (uint8_t)fmin(rint(data[n] / (double)white * 255), 255);
    return 0;
}

static void print_string(const char *text)
{
    putchar('"');
    for (; *text; text++)
        printf((unsigned char)*text < 32 || strchr("\"\\", *text) ? "\\u%04x" : "%c", *text);
    putchar('"');
}

static void print_number(float x)
{
    isfinite(x) ? printf("%.9g", x) : printf("null");
}

static void print_numbers(const float *values, size_t count)
{
    putchar('[');
    for (size_t n = 0; n < count; n++) {
        fputs(n ? ", " : "", stdout);
        print_number(values[n]);
    }
    putchar(']');
}

static void print_items(const board_results *r)
{
    printf("{\"%s\": [", r->task == BOARD_DETECT ? "detections" : "classes");
    for (const board_item *item = r->items; item < r->items + r->count; item++) {
        fputs(item == r->items ? "{" : ", {", stdout);
        if (r->task == BOARD_DETECT)
            printf("\"box\": "), print_numbers(item->box, 4), printf(", ");
        printf("\"score\": ");
        print_number(item->score);
        printf(", \"class\": %d", item->label);
        if ((size_t)item->label < name_count)
            printf(", \"name\": "), print_string(names[item->label]);
        putchar('}');
    }
    putchar(']');
}

static void print_results(const board_results *r)
{
    if (r->items) {
        print_items(r);
    } else if (r->text) {
        printf("{\"text\": ");
        print_string(r->text);
    } else if (r->vector) {
        printf("{\"vector\": ");
        print_numbers(r->vector, (size_t)r->count);
    } else if (r->labels) {
        printf("{\"area\": ");
        print_numbers(r->area, 4);
        for (int n = 0; n < r->count; n++)
            printf("%s%ld", !n ? ", \"labels\": [[" : n % r->width ? "," : "], [", (long)r->labels[n]);
        printf("]]");
    } else {
        printf("{\"outputs\": {");
        for (int n = 0; n < r->count; n++) {
            fputs(n ? ", " : "", stdout);
            print_string(r->outputs[n].name);
            printf(": ");
            print_numbers(r->outputs[n].values, r->outputs[n].count);
        }
        putchar('}');
    }
    puts("}");
}

/* Reads the frames of one run, and gives their number. It gives -1 on failure. */
static int read_frames(source *s, board_frame *frames)
{
    int count = 0;
    for (const board_input *input = model.inputs; input < model.inputs + model.input_count; input++) {
        const board_tensor *tensor = &model.tensors[input->tensor];
        for (int n = 0; n < (input->is_image ? tensor->shape[0] : 1); n++, count++) {
            const int more = has_more(s, input->is_image && !s->raw.width);
            if (more <= 0)
                return more < 0 ? -1 : count;
            if (read_frame(s, &frames[count], input->is_image ? 0 : board_count(tensor)))
                return -1;
        }
    }
    return count;
}

static int run_all(source *s, board_state *state, board_frame *frames, board_results *results)
{
    board_frame *batch = frames + b.frame_count;
    board_reset(&b, state);
    for (int count; (count = read_frames(s, frames)) && !is_stopped;) {
        if (count < 0)
            return 1;
        if (count < b.frame_count && model.input_count > 1)
            return board_fail(&b, "A run takes %d frames, and the last has only %d.", b.frame_count, count);
        for (int n = 0; n < b.frame_count; n++) /* the last frame fills a batch up */
            batch[n] = frames[n < count ? n : count - 1];
        if (board_run(&b, state, batch, results))
            return 1;
        for (int n = 0; n < b.result_count && (n < count || count == b.frame_count); n++)
            print_results(&results[n]);
        if (fflush(stdout) && !is_stopped)
            return board_fail(&b, "Cannot write the results: %s.", strerror(errno));
    }
    return 0;
}

static int run(source *s)
{
    board_frame *frames = calloc(2 * (size_t)b.frame_count + 1, sizeof *frames);
    board_results *results = calloc((size_t)b.result_count, sizeof *results);
    board_state *state = malloc(b.state_bytes + 1);
    const int failed = frames && results && state
        ? run_all(s, state, frames, results)
        : board_fail(&b, "There is not enough memory.");
    for (int n = 0; frames && n < b.frame_count; n++)
        free((void *)frames[n].data);
    if (s->file && s->file != stdin)
        fclose(s->file);
    free(frames);
    free(results);
    free(state);
    return failed;
}

static int read_names(const char *path)
{
    FILE *file = fopen(path, "rb");
    char line[1024], **more;
    if (!file)
        return board_fail(&b, "Cannot read %s: %s.", path, strerror(errno));
    while (fgets(line, sizeof line, file) && (more = realloc(names, (name_count + 1) * sizeof *names))) {
        line[strcspn(line, "\r\n")] = 0;
        names = more;
        names[name_count] = strdup(line + (strncmp(line, "\xef\xbb\xbf", 3) ? 0 : 3));
        name_count += names[name_count] != NULL;
    }
    fclose(file);
    return 0;
}

static int parse_raw(const char *text, board_frame *frame)
{
    /* The last three are the names that ffmpeg has for the first three. */
    static const char *const FORMATS[] = {"rgb", "bgr", "grey", "nv12", "nv21", "rgb24", "bgr24", "gray"};
    char name[8], more;
    const int is_read = sscanf(text, "%7[^:]:%6dx%6d%c", name, &frame->width, &frame->height, &more) == 3;
    for (size_t n = 0; is_read && n < sizeof FORMATS / sizeof *FORMATS; n++)
        if (!strcasecmp(name, FORMATS[n])) {
            board_frame whole = *frame;
            whole.format = frame->format = (board_format)(n % 5);
            whole.data = name;
            whole.bytes = SIZE_MAX;
            return board_check_frame(&b, &whole);
        }
    return board_fail(&b, "--raw takes a format and a size, such as nv12:1920x1080, not %s.", text);
}

int main(int argc, char **argv)
{
    char *standard_input[] = {"-", NULL}, own[BOARD_LONGEST_PATH] = "";
    if (readlink("/proc/self/exe", own, sizeof own - 1) < 0)
        snprintf(own, sizeof own, "%s", argv[0]);
    const char *folder = dirname(own);
    source s = {argv + 1, NULL, NULL, 0, {BOARD_RGB, 0, 0, NULL, 0, 0, NULL}};
    int is_test = 0, paths = 0, status = 0;
    for (int n = 1; n < argc && !status; n++) {
        if (argv[n][0] != '-' || !argv[n][1])
            s.paths[paths++] = argv[n];
        else if (!strcmp(argv[n], "--self-test"))
            is_test = 1;
        else if (!strcmp(argv[n], "--help"))
            return fputs(USAGE, stdout) < 0;
        else if (!strcmp(argv[n], "--raw") && argv[n + 1])
            status = 2 * parse_raw(argv[++n], &s.raw);
        else if (!strcmp(argv[n], "--names") && argv[n + 1])
            status = 2 * read_names(argv[++n]);
        else if (!strcmp(argv[n], "--folder") && argv[n + 1])
            folder = argv[++n];
        else
            status = 2 * board_fail(&b, "%s is no option, or lacks its value. See app --help.", argv[n]);
    }
    s.paths[paths] = NULL;
    s.paths = paths ? s.paths : standard_input;
    if (!status && !paths && !is_test && isatty(STDIN_FILENO))
        return fputs(USAGE, stderr), 2;

    /* A chip's memory may outlast the program, so a signal only ends the loop. */
    struct sigaction action;
    const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};
    memset(&action, 0, sizeof action);
    action.sa_handler = stop;
    for (size_t n = 0; n < sizeof signals / sizeof *signals; n++)
        sigaction(signals[n], &action, NULL);

    void *memory = malloc(board_memory(&model));
    status = status ? status : board_open(&b, &model, &RUNNER, folder, memory, board_memory(&model));
    status = status ? status : is_test ? board_self_test(&b) : run(&s);
    board_close(&b);
    free(memory);
    while (name_count)
        free(names[--name_count]);
    free(names);
    if (status && !is_stopped)
        fprintf(stderr, "error: %s\n", b.error);
    else if (is_test && !status)
        fprintf(stderr, "The self-test passed: every step gives the stored values.\n");
    return is_stopped ? 128 + is_stopped : status;
}
