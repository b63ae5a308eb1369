/* One GRU layer's forward pass, for ctypes_kernel.py. The weights are PyTorch's, with the gates r, z, n. */
#include <math.h>
#include <stddef.h>
#include <string.h>

static float sigmoid(float value) { return 1 / (1 + expf(-value)); }

static float affine(const float *matrix, const float *bias, size_t row, const float *vector, size_t count) {
    float sum = 0;
    for (size_t i = 0; i < count; i++) sum += matrix[row * count + i] * vector[i];
    return sum + bias[row];
}

/* x is (steps, batch, inputs) and y is (steps, batch, units). h is (batch, units), and is updated. */
void gru_forward(size_t steps, size_t batch, size_t inputs, size_t units, const float *x, const float *w_ih,
                 const float *w_hh, const float *b_ih, const float *b_hh, float *h, float *y) {
    for (size_t row = 0; row < steps * batch; row++) {
        const float *in = x + row * inputs;
        float *state = h + row % batch * units, *out = y + row * units;
        for (size_t j = 0; j < units; j++) {
            float a[3], q[3];
            for (size_t gate = 0; gate < 3; gate++) {
                a[gate] = affine(w_ih, b_ih, gate * units + j, in, inputs);
                q[gate] = affine(w_hh, b_hh, gate * units + j, state, units);
            }
            float r = sigmoid(a[0] + q[0]), z = sigmoid(a[1] + q[1]);
            out[j] = (1 - z) * tanhf(a[2] + r * q[2]) + z * state[j];
        }
        memcpy(state, out, units * sizeof(float));
    }
}
