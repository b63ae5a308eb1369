/* A stacked LSTM's forward pass in C, checked through files.
 *
 *   cc -O2 -o lstm lstm.c -lm
 *   rnnverify export cases --grid standard --cell lstm --layout seq_major --forward-only --gate-order ifgo
 *   ./lstm cases/[0-9]*
 *   rnnverify compare cases
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *folder;

static void fail(const char *problem, const char *name) {
    fprintf(stderr, "%s: %s %s\n", folder, problem, name);
    exit(1);
}

static FILE *open_file(const char *name, const char *mode) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return fopen(path, mode);
}

/* The numbers on the line of case.txt that starts with this name. */
static void read_numbers(const char *name, size_t *numbers, size_t count) {
    FILE *file = open_file("case.txt", "r");
    char word[64];
    if (!file) fail("cannot open", "case.txt");
    while (fscanf(file, "%63s", word) == 1 && strcmp(word, name) != 0) {}
    for (size_t i = 0; i < count; i++)
        if (fscanf(file, "%zu", &numbers[i]) != 1) fail("case.txt lacks", name);
    fclose(file);
}

static size_t number(const char *name) {
    size_t value;
    read_numbers(name, &value, 1);
    return value;
}

static void *zeros(size_t count, size_t size) {
    void *values = calloc(count + 1, size);
    if (!values) fail("out of", "memory");
    return values;
}

/* An absent state has no file, and is zero. */
static float *load(const char *name, size_t count) {
    float *values = zeros(count, sizeof(float));
    FILE *file = open_file(name, "rb");
    if (file && (fread(values, sizeof(float), count, file) != count || fclose(file)))
        fail("cannot read", name);
    return values;
}

static void save(const char *name, const float *values, size_t count) {
    FILE *file = open_file(name, "wb");
    if (!file || fwrite(values, sizeof(float), count, file) != count || fclose(file))
        fail("cannot write", name);
}

static float sigmoid(float value) { return 1 / (1 + expf(-value)); }

static float dot(const float *a, const float *b, size_t count) {
    float sum = 0;
    for (size_t i = 0; i < count; i++) sum += a[i] * b[i];
    return sum;
}

static void run_case(void) {
    size_t I = number("input_size"), H = number("hidden_size"), L = number("num_layers");
    size_t D = 1 + number("bidirectional"), B = number("batch"), T = number("steps"), biased = number("bias");
    size_t *lengths = zeros(B, sizeof(size_t));
    read_numbers("lengths", lengths, B);

    /* w holds each layer's input matrices and recurrent matrices, then each layer's two kinds of bias. */
    size_t rows = 4 * H, matrices = D * rows * (I + H + (L - 1) * (D * H + H));
    float *w = load("inputs/w.bin", matrices + biased * L * 2 * D * rows);
    float *x = load("inputs/x.bin", T * B * I);
    float *hy = load("inputs/hx.bin", L * D * B * H), *cy = load("inputs/cx.bin", L * D * B * H);
    float *gates = zeros(rows, sizeof(float)), *layer_w = w;

    for (size_t layer = 0, width = I; layer < L; layer++) {
        float *y = zeros(T * B * D * H, sizeof(float));
        for (size_t d = 0; d < D; d++) {
            const float *input_w = layer_w + d * rows * width;
            const float *recurrent_w = layer_w + rows * (D * width + d * H);
            size_t input_bias = matrices + (2 * layer * D + d) * rows, recurrent_bias = input_bias + D * rows;
            for (size_t b = 0; b < B; b++) {
                float *h = hy + ((layer * D + d) * B + b) * H, *c = cy + ((layer * D + d) * B + b) * H;
                for (size_t step = 0; step < lengths[b]; step++) {
                    size_t row = (d ? lengths[b] - 1 - step : step) * B + b;
                    for (size_t j = 0; j < rows; j++) {
                        gates[j] = dot(input_w + j * width, x + row * width, width);
                        gates[j] += dot(recurrent_w + j * H, h, H);
                        if (biased) gates[j] += w[input_bias + j] + w[recurrent_bias + j];
                    }
                    for (size_t j = 0; j < H; j++) { /* The gates are in the order i, f, g, o. */
                        c[j] = sigmoid(gates[j]) * tanhf(gates[2 * H + j]) + sigmoid(gates[H + j]) * c[j];
                        y[(row * D + d) * H + j] = h[j] = sigmoid(gates[3 * H + j]) * tanhf(c[j]);
                    }
                }
            }
        }
        free(x);
        layer_w += D * rows * (width + H);
        x = y;
        width = D * H;
    }
    save("results/y.bin", x, T * B * D * H);
    save("results/hy.bin", hy, L * D * B * H);
    save("results/cy.bin", cy, L * D * B * H);
    free(lengths), free(w), free(x), free(hy), free(cy), free(gates);
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        folder = argv[i];
        run_case();
    }
    return 0;
}
