// The kernels of free/, line for line in ISPC. A task takes a row of a 2D grid, or CHUNK
// work-items of a flat one.

#include "common.isph"

#define CHUNK 1024
#define CHUNKS(n) (((n) + CHUNK - 1) / CHUNK)
#define MY_CHUNK(n) taskIndex * CHUNK ... min((Int)(taskIndex + 1) * CHUNK, n)

typedef float<4> float4;
/// RGBA8 pixels, each a word, so that one load or gather brings all four channels.
typedef uniform uint32 *uniform Pixels;

static inline float4 make4(float x, float y, float z, float w) {
  float4 v = {x, y, z, w};
  return v;
}
static inline float4 load4(Floats p, int i) { return make4(p[4 * i], p[4 * i + 1], p[4 * i + 2], p[4 * i + 3]); }
static inline float4 load4(Floats p, Int i) { return make4(p[4 * i], p[4 * i + 1], p[4 * i + 2], p[4 * i + 3]); }
static inline float dot4(float4 a, float4 b) { return a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }
static inline float4 mix(float4 a, float4 b, float t) { return a + (b - a) * t; }
static inline float4 unpack(uint32 p) {
  return make4((int)(p & 255), (int)(p >> 8 & 255), (int)(p >> 16 & 255), (int)(p >> 24));
}
static inline uint32 pack(float4 v) { return (int)v.x | (int)v.y << 8 | (int)v.z << 16 | (int)v.w << 24; }

task void conv5_task(Floats x, Floats w, Floats y, Int n) {
  foreach (i = MY_CHUNK(n * n)) {
    int column = i % n, row = i / n;
    float sum = 0;
    for (Int u = -2; u < 3; ++u)
      for (Int v = -2; v < 3; ++v)
        sum += w[(u + 2) * 5 + v + 2] * x[clamp(row + u, 0, n - 1) * n + clamp(column + v, 0, n - 1)];
    y[i] = sum;
  }
}
export void conv5(Floats x, Floats w, Floats y, Int n) { launch[CHUNKS(n * n)] conv5_task(x, w, y, n); }

static inline float4 pull(float4 p, float4 other) {
  float4 d = other - p;
  d.w = 0;
  float inv = rsqrt(dot4(d, d) + 0.01f);
  return d * (other.w * inv * inv * inv);
}

task void nbody_task(Floats bodies, Floats velocity, Float dt, Int n) {
  foreach (i = taskIndex * 256 ... min((Int)(taskIndex + 1) * 256, n)) {
    float4 p = load4(bodies, i), a = 0;
    for (Int j = 0; j < n; ++j) a += pull(p, load4(bodies, j));
    for (Int lane = 0; lane < 4; ++lane) velocity[4 * i + lane] += a[lane] * dt;
  }
}
export void nbody(Floats bodies, Floats velocity, Float dt, Int n) {
  launch[(n + 255) / 256] nbody_task(bodies, velocity, dt, n);
}
// A processor's cache does the work of shared memory.
export void nbody_tiled(Floats bodies, Floats velocity, Float dt, Int n) {
  launch[(n + 255) / 256] nbody_task(bodies, velocity, dt, n);
}

#define RADIUS 8

// ISPC does not move a call of exp out of a loop, so a task computes its weights first.
static inline void fill_weights(Floats weights, Float sigma) {
  foreach (k = -RADIUS ... RADIUS + 1) weights[k + RADIUS] = exp(-(float)(k * k) / (2 * sigma * sigma));
}

// The transposing loads and stores take a whole gang, so the width must be a multiple of one.
task void blur_rows(Pixels src, Floats dst, Int width, Float sigma) {
  Int y = taskIndex;
  Float weights[2 * RADIUS + 1];
  fill_weights(weights, sigma);
  foreach (x = 0 ... width) {
    float4 total = 0;
    Float norm = 0;
    for (Int k = -RADIUS; k <= RADIUS; ++k) {
      total += weights[k + RADIUS] * unpack(src[y * width + clamp(x + k, 0, width - 1)]);
      norm += weights[k + RADIUS];
    }
    total = total / norm;
    soa_to_aos4(total.x, total.y, total.z, total.w, dst + 4 * (y * width + extract(x, 0)));
  }
}

task void blur_columns(Floats src, Pixels dst, Int width, Int height, Float sigma) {
  Int y = taskIndex;
  Float weights[2 * RADIUS + 1];
  fill_weights(weights, sigma);
  foreach (x = 0 ... width) {
    float4 total = 0;
    Float norm = 0;
    for (Int k = -RADIUS; k <= RADIUS; ++k) {
      float r, g, b, a;
      aos_to_soa4(src + 4 * (clamp(y + k, 0, height - 1) * width + extract(x, 0)), &r, &g, &b, &a);
      total += weights[k + RADIUS] * make4(r, g, b, a);
      norm += weights[k + RADIUS];
    }
    total = total / norm;
    dst[y * width + x] = pack(make4(round(total.x), round(total.y), round(total.z), round(total.w)));
  }
}

export void blur(Pixels src, Pixels dst, Int width, Int height, Float sigma, Floats rows) {
  launch[height] blur_rows(src, rows, width, sigma);
  sync;
  launch[height] blur_columns(rows, dst, width, height, sigma);
}

typedef float4 vec3;
struct mat3 { vec3 x, y, z; };
enum Material { DIFFUSE, CHEQUER, METAL, GLASS, LIGHT };
struct Sphere { float centre[3], colour[3], radius; Material material; };

static const uniform Sphere SCENE[6] = {
    {{0, -1000, 0}, {0.5f, 0.5f, 0.5f}, 1000, DIFFUSE},
    {{-2.2f, 1, 0}, {0.8f, 0.2f, 0.1f}, 1, CHEQUER},
    {{0, 1, 0}, {1, 1, 1}, 1, GLASS},
    {{2.2f, 1, 0}, {0.8f, 0.7f, 0.4f}, 1, METAL},
    {{1, 0.35f, 1.8f}, {0.1f, 0.3f, 0.8f}, 0.35f, DIFFUSE},
    {{-1, 0.3f, 2}, {6, 5, 3}, 0.3f, LIGHT},
};

#define VECTOR(array) v3(array[0], array[1], array[2])
static inline vec3 v3(float x, float y, float z) { return make4(x, y, z, 0); }
static inline vec3 normalize(vec3 v) { return v * rsqrt(dot4(v, v)); }
static inline vec3 cross(vec3 a, vec3 b) {
  return v3(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x);
}
static inline vec3 reflect(vec3 d, vec3 n) { return d - 2 * dot4(d, n) * n; }
static inline vec3 mul(mat3 m, vec3 v) { return m.x * v.x + m.y * v.y + m.z * v.z; }

static inline float rough_atan2(float y, float x) {
  float t = min(abs(x), abs(y)) / max(max(abs(x), abs(y)), 1e-30f);
  float s = t * t;
  float a = t * (0.9998660f + s * (-0.3302995f + s * (0.1801410f + s * (-0.0851330f + s * 0.0208351f))));
  if (abs(y) > abs(x)) a = PI / 2 - a;
  if (x < 0) a = PI - a;
  return floatbits(intbits(a) | signbits(y));
}

static inline float rough_acos(float x) {
  float t = min(abs(x), 1.0f);
  float a = sqrt(1 - t) * (1.5707288f + t * (-0.2121144f + t * (0.0742610f - 0.0187293f * t)));
  return x < 0 ? PI - a : a;
}

static inline float draw(uint32 &rng) {
  rng = rng * 747796405u + 2891336453u;
  uint32 word = ((rng >> ((rng >> 28) + 4)) ^ rng) * 277803737u;
  return (float)(int)(((word >> 22) ^ word) >> 8) / 16777216;
}

static inline int intersect(vec3 origin, vec3 direction, float &nearest) {
  int index = -1;
  nearest = 1e30f;
  for (Int i = 0; i < 6; ++i) {
    vec3 oc = origin - VECTOR(SCENE[i].centre);
    float b = dot4(oc, direction);
    float d = b * b - dot4(oc, oc) + SCENE[i].radius * SCENE[i].radius;
    if (d >= 0) {
      float t = -b - sqrt(d);
      if (t < 0.002f) t = -b + sqrt(d);
      if (t >= 0.002f && t < nearest) {
        nearest = t;
        index = i;
      }
    }
  }
  return index;
}

static inline mat3 basis(vec3 n) {
  float steep = abs(n.x) > 0.5f ? 1 : 0;
  vec3 u = normalize(cross(v3(1 - steep, steep, 0), n));
  mat3 m = {u, cross(n, u), n};
  return m;
}

static inline vec3 trace(vec3 origin, vec3 direction, uint32 &rng) {
  vec3 throughput = v3(1, 1, 1);
  for (int bounce = 0; bounce < 8; ++bounce) {
    float t;
    int index = intersect(origin, direction, t);
    if (index < 0) return throughput * mix(v3(1, 1, 1), v3(0.4f, 0.6f, 1), 0.5f + 0.5f * direction.y);
    Material material = SCENE[index].material;
    origin += direction * t;
    vec3 n = normalize(origin - VECTOR(SCENE[index].centre)), colour = VECTOR(SCENE[index].colour);
    if (material == LIGHT) {
      return throughput * colour;
    } else if (material == METAL) {
      direction = reflect(direction, n);
    } else if (material == GLASS) {
      bool entering = dot4(direction, n) < 0;
      vec3 normal = n * (entering ? 1.0f : -1.0f);
      float eta = entering ? 1 / 1.5f : 1.5f;
      float c = -dot4(direction, normal);
      float k = 1 - eta * eta * (1 - c * c);
      if (k < 0 || draw(rng) < 0.04f + 0.96f * pow(1 - c, 5.0f))
        direction = reflect(direction, normal);
      else
        direction = normalize(eta * direction + (eta * c - sqrt(k)) * normal);
    } else {
      if (material == CHEQUER) {
        int cell = (int)floor(rough_atan2(n.z, n.x) * 6 / PI) + (int)floor(rough_acos(n.y) * 6 / PI);
        if ((cell & 1) == 0) colour = v3(0.9f, 0.9f, 0.9f);
      }
      float phi = 2 * PI * draw(rng);
      float r = draw(rng);
      direction = mul(basis(n), v3(cos(phi) * sqrt(r), sin(phi) * sqrt(r), sqrt(1 - r)));
    }
    throughput *= colour;
  }
  return v3(0, 0, 0);
}

static inline float encode(float light) { return min(pow(light, 1 / 2.2f) * 255, 255.0f); }

task void pathtrace_task(Pixels image, Int width, Int height, Int samples) {
  Int y = taskIndex;
  foreach (x = 0 ... width) {
    uint32 rng = (uint32)(y * width + x) * 2654435761u;
    vec3 eye = v3(0, 2, 7);
    vec3 forward = normalize(v3(0, 0.8f, 0) - eye);
    vec3 right = normalize(cross(forward, v3(0, 1, 0)));
    mat3 camera = {right, cross(right, forward), forward};
    Float scale = 2 * (sin(0.3f) / cos(0.3f)) / height;
    vec3 total = v3(0, 0, 0);
    for (Int s = 0; s < samples; ++s) {
      float u = (x + draw(rng) - width / 2.0f) * scale;
      float v = (height / 2.0f - y - draw(rng)) * scale;
      total += trace(eye, normalize(mul(camera, v3(u, v, 1))), rng);
    }
    vec3 light = total / (Float)samples;
    image[y * width + x] = pack(make4(encode(light.x), encode(light.y), encode(light.z), 255));
  }
}
export void pathtrace(Pixels image, Int width, Int height, Int samples) {
  launch[height] pathtrace_task(image, width, height, samples);
}

task void adamw_task(Floats p, Floats g, Floats m, Floats v, Float rate, Float beta1, Float beta2,
                     Float eps, Float decay, Int t, Int n) {
  Float bias1 = 1 - pow(beta1, (Float)t), bias2 = 1 - pow(beta2, (Float)t);
  foreach (i = MY_CHUNK(n)) {
    m[i] = beta1 * m[i] + (1 - beta1) * g[i];
    v[i] = beta2 * v[i] + (1 - beta2) * g[i] * g[i];
    p[i] -= rate * (m[i] / bias1 / (sqrt(v[i] / bias2) + eps) + decay * p[i]);
  }
}
export void adamw(Floats p, Floats g, Floats m, Floats v, Float rate, Float beta1, Float beta2,
                  Float eps, Float decay, Int t, Int n) {
  launch[CHUNKS(n)] adamw_task(p, g, m, v, rate, beta1, beta2, eps, decay, t, n);
}

task void bias_gelu_task(Bf16s x, Bf16s bias, Bf16s y, Int count, Int n) {
  foreach (i = MY_CHUNK(count)) {
    float v = widen(x[i]) + widen(bias[i % n]);
    float tangent = 1 - 2 / (1 + exp(2 * 0.7978845608f * (v + 0.044715f * v * v * v)));
    y[i] = to_bf16(0.5f * v * (1 + tangent));
  }
}
export void bias_gelu(Bf16s x, Bf16s bias, Bf16s y, Int rows, Int n) {
  launch[CHUNKS(rows * n)] bias_gelu_task(x, bias, y, rows * n, n);
}

task void swiglu_task(Bf16s x, Bf16s y, Int n, Int count) {
  foreach (i = MY_CHUNK(count)) {
    int at = i / n * 2 * n + i % n;
    float gate = widen(x[at]);
    y[i] = to_bf16(gate / (1 + exp(-gate)) * widen(x[at + n]));
  }
}
export void swiglu(Bf16s x, Bf16s y, Int n, Int rows) { launch[CHUNKS(rows * n)] swiglu_task(x, y, n, rows * n); }

task void rope_task(Bf16s x, Bf16s y, Int heads, Int dim, Int context, Float base, Int count) {
  Int half = dim / 2;
  foreach (i = MY_CHUNK(count)) {
    int k = i % half, head = i / half;
    int position = head / heads % context;
    float angle = position * pow((varying float)base, -(float)k / half);
    int at = head * dim + k;
    float a = widen(x[at]), b = widen(x[at + half]), c = cos(angle), s = sin(angle);
    y[at] = to_bf16(a * c - b * s);
    y[at + half] = to_bf16(a * s + b * c);
  }
}
export void rope(Bf16s x, Bf16s y, Int heads, Int dim, Int context, Float base, Int tokens) {
  Int count = tokens * heads * dim / 2;
  launch[CHUNKS(count)] rope_task(x, y, heads, dim, context, base, count);
}

static inline float normal_cdf(float d) {
  float k = 1 / (1 + 0.2316419f * abs(d));
  float series = k * (0.31938153f + k * (-0.356563782f + k * (1.781477937f + k * (-1.821255978f + k * 1.330274429f))));
  float tail = 0.3989422804f * exp(-0.5f * d * d) * series;
  return d > 0 ? 1 - tail : tail;
}

task void black_scholes_task(Floats spot, Floats strike, Floats years, Floats call, Floats put,
                             Float rate, Float volatility, Int n) {
  foreach (i = MY_CHUNK(n)) {
    float spread = volatility * sqrt(years[i]);
    float d1 = (log(spot[i] / strike[i]) + (rate + 0.5f * volatility * volatility) * years[i]) / spread;
    float n1 = normal_cdf(d1), n2 = normal_cdf(d1 - spread);
    float discounted = strike[i] * exp(-rate * years[i]);
    call[i] = spot[i] * n1 - discounted * n2;
    put[i] = discounted * (1 - n2) - spot[i] * (1 - n1);
  }
}
export void black_scholes(Floats spot, Floats strike, Floats years, Floats call, Floats put,
                          Float rate, Float volatility, Int n) {
  launch[CHUNKS(n)] black_scholes_task(spot, strike, years, call, put, rate, volatility, n);
}

task void heat_task(Floats u, Floats next, Int width, Int height, Float alpha) {
  Int y = taskIndex;
  foreach (x = 0 ... width) {
    int i = y * width + x;
    if (x == 0 || y == 0 || x == width - 1 || y == height - 1)
      next[i] = u[i];
    else
      next[i] = u[i] + alpha * (u[i - 1] + u[i + 1] + u[i - width] + u[i + width] - 4 * u[i]);
  }
}
export void heat(Floats u, Floats next, Int width, Int height, Float alpha) {
  launch[height] heat_task(u, next, width, height, alpha);
}

task void laplacian_task(Floats u, Floats out, Int n, Float h) {
  foreach (i = MY_CHUNK(n * n * n)) {
    int x = i % n, y = i / n % n, z = i / (n * n);
    if (x > 0 && x < n - 1 && y > 0 && y < n - 1 && z > 0 && z < n - 1) {
      float around = u[i - 1] + u[i + 1] + u[i - n] + u[i + n] + u[i - n * n] + u[i + n * n];
      out[i] = (around - 6 * u[i]) / (h * h);
    } else {
      out[i] = 0;
    }
  }
}
export void laplacian(Floats u, Floats out, Int n, Float h) { launch[CHUNKS(n * n * n)] laplacian_task(u, out, n, h); }

task void sobel_task(uniform uint8 image[], uniform uint8 edges[], Int width, Int height) {
  Int y = taskIndex;
  foreach (x = 0 ... width) {
    int p[3][3];
    for (Int v = 0; v < 3; ++v)
      for (Int u = 0; u < 3; ++u)
        p[v][u] = image[clamp(y + v - 1, 0, height - 1) * width + clamp(x + u - 1, 0, width - 1)];
    int gx = p[0][2] + 2 * p[1][2] + p[2][2] - p[0][0] - 2 * p[1][0] - p[2][0];
    int gy = p[2][0] + 2 * p[2][1] + p[2][2] - p[0][0] - 2 * p[0][1] - p[0][2];
    edges[y * width + x] = (uint8)(int)min(sqrt((float)(gx * gx + gy * gy)), 255.0f);
  }
}
export void sobel(uniform uint8 image[], uniform uint8 edges[], Int width, Int height) {
  launch[height] sobel_task(image, edges, width, height);
}

task void resize_task(Pixels src, Pixels dst, Int src_width, Int src_height, Int width, Int height) {
  Int y = taskIndex;
  Float v = max((y + 0.5f) * src_height / height - 0.5f, 0.0f);
  Int y0 = (Int)v;
  Int y1 = min(y0 + 1, src_height - 1);
  foreach (x = 0 ... width) {
    float u = max((x + 0.5f) * src_width / width - 0.5f, 0.0f);
    int x0 = (int)u;
    int x1 = min(x0 + 1, src_width - 1);
    float4 top = mix(unpack(src[y0 * src_width + x0]), unpack(src[y0 * src_width + x1]), u - x0);
    float4 bottom = mix(unpack(src[y1 * src_width + x0]), unpack(src[y1 * src_width + x1]), u - x0);
    dst[y * width + x] = pack(mix(top, bottom, v - y0) + 0.5f);
  }
}
export void resize(Pixels src, Pixels dst, Int src_width, Int src_height, Int width, Int height) {
  launch[height] resize_task(src, dst, src_width, src_height, width, height);
}

struct Particle { float x, y, z, vx, vy, vz, age; };

task void move_particles_task(uniform Particle particles[], Float dt, Float drag, Int n) {
  foreach (i = MY_CHUNK(n)) {
    Particle p = particles[i];
    float slowing = 1 / (1 + drag * dt * sqrt(p.vx * p.vx + p.vy * p.vy + p.vz * p.vz));
    p.vx *= slowing;
    p.vy = p.vy * slowing - 9.81f * dt;
    p.vz *= slowing;
    p.x += p.vx * dt;
    p.y += p.vy * dt;
    p.z += p.vz * dt;
    if (p.y < 0) {
      p.y = -p.y;
      p.vy *= -0.8f;
    }
    p.age += dt;
    particles[i] = p;
  }
}
export void move_particles(uniform Particle particles[], Float dt, Float drag, Int n) {
  launch[CHUNKS(n)] move_particles_task(particles, dt, drag, n);
}

task void spmv_task(Ints starts, Ints columns, Floats values, Floats x, Floats y, Int n) {
  foreach (row = MY_CHUNK(n)) {
    float total = 0;
    int end = starts[row + 1];
    for (int at = starts[row]; at < end; ++at) total += values[at] * x[columns[at]];
    y[row] = total;
  }
}
export void spmv(Ints starts, Ints columns, Floats values, Floats x, Floats y, Int n) {
  launch[CHUNKS(n)] spmv_task(starts, columns, values, x, y, n);
}

task void fft_pass(Floats x, Floats y, Int n, Int span, Int count) {
  Int half = n / 2;
  foreach (i = MY_CHUNK(count)) {
    int start = i / half * n, j = i % half;
    int k = j % span;
    float angle = -PI * k / span;
    float c = cos(angle), s = sin(angle);
    float ax = x[2 * (start + j)], ay = x[2 * (start + j) + 1];
    float bx = x[2 * (start + j + half)], by = x[2 * (start + j + half) + 1];
    float tx = bx * c - by * s, ty = bx * s + by * c;
    int at = start + 2 * (j - k) + k;
    y[2 * at] = ax + tx;
    y[2 * at + 1] = ay + ty;
    y[2 * (at + span)] = ax - tx;
    y[2 * (at + span) + 1] = ay - ty;
  }
}
export void fft1024(Floats x, Floats y, Int rows, Floats other) {
  Int count = rows * 512;
  for (Int span = 1; span < 1024; span *= 4) {
    launch[CHUNKS(count)] fft_pass(span == 1 ? x : y, other, 1024, span, count);
    sync;
    launch[CHUNKS(count)] fft_pass(other, y, 1024, 2 * span, count);
    sync;
  }
}

task void nearest_centre_task(Floats points, Floats centres, Ints labels, Int dim, Int n, Int count) {
  foreach (i = MY_CHUNK(n)) {
    float best = INFINITY;
    int label = 0;
    for (Int c = 0; c < count; ++c) {
      float distance = 0;
      for (Int k = 0; k < dim; ++k) {
        float d = points[i * dim + k] - centres[c * dim + k];
        distance += d * d;
      }
      if (distance < best) {
        best = distance;
        label = c;
      }
    }
    labels[i] = label;
  }
}
export void nearest_centre(Floats points, Floats centres, Ints labels, Int dim, Int n, Int count) {
  launch[CHUNKS(n)] nearest_centre_task(points, centres, labels, dim, n, count);
}

task void mandelbrot_task(Ints steps, Int width, Int height, Int limit) {
  Int row = taskIndex;
  foreach (column = 0 ... width) {
    float cx = 3.0f * column / width - 2, cy = 2.0f * row / height - 1, x = 0, y = 0;
    int count = 0;
    while (and(count < limit, x * x + y * y <= 4)) {
      float next = x * x - y * y + cx;
      y = 2 * x * y + cy;
      x = next;
      ++count;
    }
    steps[row * width + column] = count;
  }
}
export void mandelbrot(Ints steps, Int width, Int height, Int limit) {
  launch[height] mandelbrot_task(steps, width, height, limit);
}
