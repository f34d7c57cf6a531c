// The kernels of free/, line for line in CUDA C. Each exported function launches the kernel of its
// name, and takes that kernel's arguments, then the case's extents, then any scratch memory.

#include <cuda_bf16.h>
#include <math.h>

using u8 = unsigned char;
using u32 = unsigned;
using bf16 = __nv_bfloat16;
template <class T>
using In = const T *__restrict__;
template <class T>
using Out = T *__restrict__;

#define GLOBAL_ID(axis) (blockIdx.axis * blockDim.axis + threadIdx.axis)
#define OVER(n) <<<((n) + 255) / 256, 256>>>
#define OVER_2D(width, height) <<<dim3(((width) + 31) / 32, ((height) + 7) / 8), dim3(32, 8)>>>

namespace {
namespace gpu {

constexpr float PI = 3.14159265358979f;

__device__ float4 operator+(float4 a, float4 b) {
  return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w};
}
__device__ float4 operator-(float4 a, float4 b) {
  return {a.x - b.x, a.y - b.y, a.z - b.z, a.w - b.w};
}
__device__ float4 operator*(float4 a, float4 b) {
  return {a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w};
}
__device__ float4 operator*(float4 a, float s) { return {a.x * s, a.y * s, a.z * s, a.w * s}; }
__device__ float4 operator/(float4 a, float s) { return {a.x / s, a.y / s, a.z / s, a.w / s}; }
__device__ float dot(float4 a, float4 b) { return a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }
__device__ float4 mix(float4 a, float4 b, float t) { return a + (b - a) * t; }
__device__ float4 widen(uchar4 p) { return {float(p.x), float(p.y), float(p.z), float(p.w)}; }
__device__ uchar4 narrow(float4 v) { return {u8(v.x), u8(v.y), u8(v.z), u8(v.w)}; }
__device__ int clamp(int x, int low, int high) { return min(max(x, low), high); }

__global__ void conv5(In<float> x, In<float> w, Out<float> y, u32 n) {
  u32 i = GLOBAL_ID(x);
  if (i >= n * n)
    return;
  int column = i % n, row = i / n;
  float sum = 0;
  for (int u = -2; u < 3; ++u)
    for (int v = -2; v < 3; ++v) {
      int at = clamp(row + u, 0, int(n) - 1) * int(n) + clamp(column + v, 0, int(n) - 1);
      sum += w[(u + 2) * 5 + v + 2] * x[at];
    }
  y[i] = sum;
}

__device__ float4 pull(float4 p, float4 other) {
  float4 d = other - p;
  d.w = 0;
  float inv = rsqrtf(dot(d, d) + 0.01f);
  return d * (other.w * inv * inv * inv);
}

__global__ void nbody(In<float4> bodies, Out<float4> velocity, float dt, int n) {
  int i = GLOBAL_ID(x);
  if (i >= n)
    return;
  float4 p = bodies[i], a = {};
  for (int j = 0; j < n; ++j)
    a = a + pull(p, bodies[j]);
  velocity[i] = velocity[i] + a * dt;
}

__global__ void nbody_tiled(In<float4> bodies, Out<float4> velocity, float dt, int n) {
  __shared__ float4 near[256];
  int i = GLOBAL_ID(x);
  float4 p = i < n ? bodies[i] : float4{}, a = {};
  for (int first = 0; first < n; first += 256) {
    int mine = first + threadIdx.x;
    near[threadIdx.x] = mine < n ? bodies[mine] : float4{};
    __syncthreads();
    for (int j = 0; j < 256; ++j)
      a = a + pull(p, near[j]);
    __syncthreads();
  }
  if (i < n)
    velocity[i] = velocity[i] + a * dt;
}

constexpr int RADIUS = 8;

__device__ float weight(int k, float sigma) { return expf(-float(k * k) / (2 * sigma * sigma)); }

__global__ void blur_rows(In<uchar4> src, Out<float4> dst, int width, int height, float sigma) {
  int x = GLOBAL_ID(x), y = GLOBAL_ID(y);
  if (x >= width || y >= height)
    return;
  float4 total = {};
  float norm = 0;
  for (int k = -RADIUS; k <= RADIUS; ++k) {
    float w = weight(k, sigma);
    total = total + widen(src[y * width + clamp(x + k, 0, width - 1)]) * w;
    norm += w;
  }
  dst[y * width + x] = total / norm;
}

__global__ void blur_columns(In<float4> src, Out<uchar4> dst, int width, int height, float sigma) {
  int x = GLOBAL_ID(x), y = GLOBAL_ID(y);
  if (x >= width || y >= height)
    return;
  float4 total = {};
  float norm = 0;
  for (int k = -RADIUS; k <= RADIUS; ++k) {
    float w = weight(k, sigma);
    total = total + src[clamp(y + k, 0, height - 1) * width + x] * w;
    norm += w;
  }
  float4 v = total / norm;
  dst[y * width + x] = narrow({rintf(v.x), rintf(v.y), rintf(v.z), rintf(v.w)});
}

using vec3 = float4;
struct mat3 {
  vec3 x, y, z;
};
enum Material { DIFFUSE, CHEQUER, METAL, GLASS, LIGHT };
struct Sphere {
  vec3 centre, colour;
  float radius;
  Material material;
};
struct Hit {
  float t;
  int index;
};

__device__ const Sphere SCENE[6] = {
    {{0, -1000, 0, 0}, {0.5f, 0.5f, 0.5f, 0}, 1000, DIFFUSE},
    {{-2.2f, 1, 0, 0}, {0.8f, 0.2f, 0.1f, 0}, 1, CHEQUER},
    {{0, 1, 0, 0}, {1, 1, 1, 0}, 1, GLASS},
    {{2.2f, 1, 0, 0}, {0.8f, 0.7f, 0.4f, 0}, 1, METAL},
    {{1, 0.35f, 1.8f, 0}, {0.1f, 0.3f, 0.8f, 0}, 0.35f, DIFFUSE},
    {{-1, 0.3f, 2, 0}, {6, 5, 3, 0}, 0.3f, LIGHT},
};

__device__ vec3 v3(float x, float y, float z) { return {x, y, z, 0}; }
__device__ vec3 normalize(vec3 v) { return v * rsqrtf(dot(v, v)); }
__device__ vec3 cross(vec3 a, vec3 b) {
  return v3(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x);
}
__device__ vec3 reflect(vec3 d, vec3 n) { return d - n * (2 * dot(d, n)); }
__device__ vec3 mul(mat3 m, vec3 v) { return m.x * v.x + m.y * v.y + m.z * v.z; }

__device__ float rough_atan2(float y, float x) {
  float t = fminf(fabsf(x), fabsf(y)) / fmaxf(fmaxf(fabsf(x), fabsf(y)), 1e-30f);
  float s = t * t;
  float a =
      t * (0.9998660f + s * (-0.3302995f + s * (0.1801410f + s * (-0.0851330f + s * 0.0208351f))));
  if (fabsf(y) > fabsf(x))
    a = PI / 2 - a;
  if (x < 0)
    a = PI - a;
  return copysignf(a, y);
}

__device__ float rough_acos(float x) {
  float t = fminf(fabsf(x), 1);
  float a = sqrtf(1 - t) * (1.5707288f + t * (-0.2121144f + t * (0.0742610f - 0.0187293f * t)));
  return x < 0 ? PI - a : a;
}

__device__ float draw(u32 &rng) {
  rng = rng * 747796405u + 2891336453u;
  u32 word = ((rng >> ((rng >> 28) + 4)) ^ rng) * 277803737u;
  return float(((word >> 22) ^ word) >> 8) / 16777216;
}

__device__ Hit intersect(vec3 origin, vec3 direction) {
  Hit hit = {1e30f, -1};
  for (int i = 0; i < 6; ++i) {
    vec3 oc = origin - SCENE[i].centre;
    float b = dot(oc, direction);
    float d = b * b - dot(oc, oc) + SCENE[i].radius * SCENE[i].radius;
    if (d < 0)
      continue;
    float t = -b - sqrtf(d);
    if (t < 0.002f)
      t = -b + sqrtf(d);
    if (t >= 0.002f && t < hit.t)
      hit = {t, i};
  }
  return hit;
}

__device__ mat3 basis(vec3 n) {
  vec3 u = normalize(cross(fabsf(n.x) > 0.5f ? v3(0, 1, 0) : v3(1, 0, 0), n));
  return {u, cross(n, u), n};
}

__device__ vec3 trace(vec3 origin, vec3 direction, u32 &rng) {
  vec3 throughput = v3(1, 1, 1);
  for (int bounce = 0; bounce < 8; ++bounce) {
    Hit hit = intersect(origin, direction);
    if (hit.index < 0)
      return throughput * mix(v3(1, 1, 1), v3(0.4f, 0.6f, 1), 0.5f + 0.5f * direction.y);
    Sphere sphere = SCENE[hit.index];
    origin = origin + direction * hit.t;
    vec3 n = normalize(origin - sphere.centre), colour = sphere.colour;
    if (sphere.material == LIGHT) {
      return throughput * colour;
    } else if (sphere.material == METAL) {
      direction = reflect(direction, n);
    } else if (sphere.material == GLASS) {
      bool entering = dot(direction, n) < 0;
      vec3 normal = entering ? n : n * -1.0f;
      float eta = entering ? 1 / 1.5f : 1.5f;
      float c = -dot(direction, normal);
      float k = 1 - eta * eta * (1 - c * c);
      if (k < 0 || draw(rng) < 0.04f + 0.96f * powf(1 - c, 5))
        direction = reflect(direction, normal);
      else
        direction = normalize(direction * eta + normal * (eta * c - sqrtf(k)));
    } else {
      if (sphere.material == CHEQUER) {
        int cell =
            int(floorf(rough_atan2(n.z, n.x) * 6 / PI)) + int(floorf(rough_acos(n.y) * 6 / PI));
        if ((cell & 1) == 0)
          colour = v3(0.9f, 0.9f, 0.9f);
      }
      float phi = 2 * PI * draw(rng);
      float r = draw(rng);
      direction = mul(basis(n), v3(cosf(phi) * sqrtf(r), sinf(phi) * sqrtf(r), sqrtf(1 - r)));
    }
    throughput = throughput * colour;
  }
  return v3(0, 0, 0);
}

__device__ u8 encode(float light) { return u8(fminf(powf(light, 1 / 2.2f) * 255, 255)); }

__global__ void pathtrace(Out<uchar4> image, u32 width, u32 height, u32 samples) {
  u32 x = GLOBAL_ID(x), y = GLOBAL_ID(y);
  if (x >= width || y >= height)
    return;
  u32 rng = (y * width + x) * 2654435761u;
  vec3 eye = v3(0, 2, 7);
  vec3 forward = normalize(v3(0, 0.8f, 0) - eye);
  vec3 right = normalize(cross(forward, v3(0, 1, 0)));
  mat3 camera = {right, cross(right, forward), forward};
  float scale = 2 * (sinf(0.3f) / cosf(0.3f)) / height;
  vec3 total = v3(0, 0, 0);
  for (u32 s = 0; s < samples; ++s) {
    float u = (x + draw(rng) - float(width) / 2) * scale;
    float v = (float(height) / 2 - y - draw(rng)) * scale;
    total = total + trace(eye, normalize(mul(camera, v3(u, v, 1))), rng);
  }
  vec3 light = total / float(samples);
  image[y * width + x] = {encode(light.x), encode(light.y), encode(light.z), 255};
}

__global__ void adamw(Out<float> p, In<float> g, Out<float> m, Out<float> v, float rate,
                      float beta1, float beta2, float eps, float decay, u32 t, u32 n) {
  u32 i = GLOBAL_ID(x);
  if (i >= n)
    return;
  m[i] = beta1 * m[i] + (1 - beta1) * g[i];
  v[i] = beta2 * v[i] + (1 - beta2) * g[i] * g[i];
  float m_hat = m[i] / (1 - powf(beta1, float(t)));
  float v_hat = v[i] / (1 - powf(beta2, float(t)));
  p[i] -= rate * (m_hat / (sqrtf(v_hat) + eps) + decay * p[i]);
}

__global__ void bias_gelu(In<bf16> x, In<bf16> bias, Out<bf16> y, u32 count, u32 n) {
  u32 i = GLOBAL_ID(x);
  if (i >= count)
    return;
  float v = float(x[i]) + float(bias[i % n]);
  y[i] = bf16(0.5f * v * (1 + tanhf(0.7978845608f * (v + 0.044715f * v * v * v))));
}

__global__ void swiglu(In<bf16> x, Out<bf16> y, u32 n, u32 count) {
  u32 i = GLOBAL_ID(x);
  if (i >= count)
    return;
  u32 at = i / n * 2 * n + i % n;
  float gate = float(x[at]);
  y[i] = bf16(gate / (1 + expf(-gate)) * float(x[at + n]));
}

__global__ void rope(In<bf16> x, Out<bf16> y, u32 heads, u32 dim, u32 context, float base,
                     u32 count) {
  u32 i = GLOBAL_ID(x);
  if (i >= count)
    return;
  u32 half = dim / 2, k = i % half, head = i / half, position = head / heads % context;
  float angle = float(position) * powf(base, -float(k) / float(half));
  u32 at = head * dim + k;
  float a = float(x[at]), b = float(x[at + half]);
  float c = cosf(angle), s = sinf(angle);
  y[at] = bf16(a * c - b * s);
  y[at + half] = bf16(a * s + b * c);
}

__device__ float normal_cdf(float d) {
  float k = 1 / (1 + 0.2316419f * fabsf(d));
  float series =
      k * (0.31938153f +
           k * (-0.356563782f + k * (1.781477937f + k * (-1.821255978f + k * 1.330274429f))));
  float tail = 0.3989422804f * expf(-0.5f * d * d) * series;
  return d > 0 ? 1 - tail : tail;
}

__global__ void black_scholes(In<float> spot, In<float> strike, In<float> years, Out<float> call,
                              Out<float> put, float rate, float volatility, u32 n) {
  u32 i = GLOBAL_ID(x);
  if (i >= n)
    return;
  float spread = volatility * sqrtf(years[i]);
  float d1 =
      (logf(spot[i] / strike[i]) + (rate + 0.5f * volatility * volatility) * years[i]) / spread;
  float n1 = normal_cdf(d1), n2 = normal_cdf(d1 - spread);
  float discounted = strike[i] * expf(-rate * years[i]);
  call[i] = spot[i] * n1 - discounted * n2;
  put[i] = discounted * (1 - n2) - spot[i] * (1 - n1);
}

__global__ void heat(In<float> u, Out<float> next, int width, int height, float alpha) {
  int x = GLOBAL_ID(x), y = GLOBAL_ID(y);
  if (x >= width || y >= height)
    return;
  int i = y * width + x;
  if (x == 0 || y == 0 || x == width - 1 || y == height - 1) {
    next[i] = u[i];
    return;
  }
  next[i] = u[i] + alpha * (u[i - 1] + u[i + 1] + u[i - width] + u[i + width] - 4 * u[i]);
}

__global__ void laplacian(In<float> u, Out<float> out, u32 n, float h) {
  u32 i = GLOBAL_ID(x);
  if (i >= n * n * n)
    return;
  u32 x = i % n, y = i / n % n, z = i / (n * n);
  if (x > 0 && x < n - 1 && y > 0 && y < n - 1 && z > 0 && z < n - 1) {
    float around = u[i - 1] + u[i + 1] + u[i - n] + u[i + n] + u[i - n * n] + u[i + n * n];
    out[i] = (around - 6 * u[i]) / (h * h);
  } else {
    out[i] = 0;
  }
}

__global__ void sobel(In<u8> image, Out<u8> edges, int width, int height) {
  int x = GLOBAL_ID(x), y = GLOBAL_ID(y);
  if (x >= width || y >= height)
    return;
  int p[3][3];
  for (int v = 0; v < 3; ++v)
    for (int u = 0; u < 3; ++u)
      p[v][u] = image[clamp(y + v - 1, 0, height - 1) * width + clamp(x + u - 1, 0, width - 1)];
  int gx = p[0][2] + 2 * p[1][2] + p[2][2] - p[0][0] - 2 * p[1][0] - p[2][0];
  int gy = p[2][0] + 2 * p[2][1] + p[2][2] - p[0][0] - 2 * p[0][1] - p[0][2];
  edges[y * width + x] = u8(fminf(sqrtf(float(gx * gx + gy * gy)), 255));
}

__global__ void resize(In<uchar4> src, Out<uchar4> dst, u32 src_width, u32 src_height, u32 width,
                       u32 height) {
  u32 x = GLOBAL_ID(x), y = GLOBAL_ID(y);
  if (x >= width || y >= height)
    return;
  float u = fmaxf((x + 0.5f) * src_width / width - 0.5f, 0);
  float v = fmaxf((y + 0.5f) * src_height / height - 0.5f, 0);
  u32 x0 = u32(u), y0 = u32(v), x1 = min(x0 + 1, src_width - 1), y1 = min(y0 + 1, src_height - 1);
  float4 top = mix(widen(src[y0 * src_width + x0]), widen(src[y0 * src_width + x1]), u - x0);
  float4 bottom = mix(widen(src[y1 * src_width + x0]), widen(src[y1 * src_width + x1]), u - x0);
  dst[y * width + x] = narrow(mix(top, bottom, v - y0) + float4{0.5f, 0.5f, 0.5f, 0.5f});
}

struct Particle {
  float x, y, z, vx, vy, vz, age;
};

__global__ void move_particles(Out<Particle> particles, float dt, float drag, u32 n) {
  u32 i = GLOBAL_ID(x);
  if (i >= n)
    return;
  Particle p = particles[i];
  float slowing = 1 / (1 + drag * dt * sqrtf(p.vx * p.vx + p.vy * p.vy + p.vz * p.vz));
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

__global__ void spmv(In<int> starts, In<int> columns, In<float> values, In<float> x, Out<float> y,
                     int n) {
  int row = GLOBAL_ID(x);
  if (row >= n)
    return;
  float total = 0;
  for (int at = starts[row]; at < starts[row + 1]; ++at)
    total += values[at] * x[columns[at]];
  y[row] = total;
}

__global__ void fft_pass(In<float2> x, Out<float2> y, u32 n, u32 span, u32 count) {
  u32 i = GLOBAL_ID(x);
  if (i >= count)
    return;
  u32 half = n / 2, start = i / half * n, j = i % half, k = j % span;
  float angle = -PI * float(k) / float(span);
  float2 a = x[start + j], b = x[start + j + half];
  float c = cosf(angle), s = sinf(angle);
  float2 turned = {b.x * c - b.y * s, b.x * s + b.y * c};
  u32 at = start + 2 * (j - k) + k;
  y[at] = {a.x + turned.x, a.y + turned.y};
  y[at + span] = {a.x - turned.x, a.y - turned.y};
}

__global__ void nearest_centre(In<float> points, In<float> centres, Out<int> labels, int dim, int n,
                               int count) {
  int i = GLOBAL_ID(x);
  if (i >= n)
    return;
  float best = INFINITY;
  int label = 0;
  for (int c = 0; c < count; ++c) {
    float distance = 0;
    for (int k = 0; k < dim; ++k) {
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

__global__ void mandelbrot(Out<u32> steps, u32 width, u32 height, u32 limit) {
  u32 column = GLOBAL_ID(x), row = GLOBAL_ID(y);
  if (column >= width || row >= height)
    return;
  float cx = 3 * float(column) / width - 2, cy = 2 * float(row) / height - 1, x = 0, y = 0;
  u32 count = 0;
  while (count < limit && x * x + y * y <= 4) {
    float next = x * x - y * y + cx;
    y = 2 * x * y + cy;
    x = next;
    ++count;
  }
  steps[row * width + column] = count;
}

} // namespace gpu
} // namespace

extern "C" {

void conv5(float *x, float *w, float *y, int n) { gpu::conv5 OVER(n * n)(x, w, y, n); }

void nbody(float4 *bodies, float4 *velocity, float dt, int n) {
  gpu::nbody OVER(n)(bodies, velocity, dt, n);
}

void nbody_tiled(float4 *bodies, float4 *velocity, float dt, int n) {
  gpu::nbody_tiled OVER(n)(bodies, velocity, dt, n);
}

void blur(uchar4 *src, uchar4 *dst, int width, int height, float sigma, float4 *rows) {
  gpu::blur_rows OVER_2D(width, height)(src, rows, width, height, sigma);
  gpu::blur_columns OVER_2D(width, height)(rows, dst, width, height, sigma);
}

void pathtrace(uchar4 *image, int width, int height, int samples) {
  gpu::pathtrace OVER_2D(width, height)(image, width, height, samples);
}

void adamw(float *p, float *g, float *m, float *v, float rate, float beta1, float beta2, float eps,
           float decay, int t, int n) {
  gpu::adamw OVER(n)(p, g, m, v, rate, beta1, beta2, eps, decay, t, n);
}

void bias_gelu(bf16 *x, bf16 *bias, bf16 *y, int rows, int n) {
  gpu::bias_gelu OVER(rows * n)(x, bias, y, rows * n, n);
}

void swiglu(bf16 *x, bf16 *y, int n, int rows) { gpu::swiglu OVER(rows * n)(x, y, n, rows * n); }

void rope(bf16 *x, bf16 *y, int heads, int dim, int context, float base, int tokens) {
  int count = tokens * heads * dim / 2;
  gpu::rope OVER(count)(x, y, heads, dim, context, base, count);
}

void black_scholes(float *spot, float *strike, float *years, float *call, float *put, float rate,
                   float volatility, int n) {
  gpu::black_scholes OVER(n)(spot, strike, years, call, put, rate, volatility, n);
}

void heat(float *u, float *next, int width, int height, float alpha) {
  gpu::heat OVER_2D(width, height)(u, next, width, height, alpha);
}

void laplacian(float *u, float *out, int n, float h) {
  gpu::laplacian OVER(n * n * n)(u, out, n, h);
}

void sobel(u8 *image, u8 *edges, int width, int height) {
  gpu::sobel OVER_2D(width, height)(image, edges, width, height);
}

void resize(uchar4 *src, uchar4 *dst, int src_width, int src_height, int width, int height) {
  gpu::resize OVER_2D(width, height)(src, dst, src_width, src_height, width, height);
}

void move_particles(void *particles, float dt, float drag, int n) {
  gpu::move_particles OVER(n)(static_cast<gpu::Particle *>(particles), dt, drag, n);
}

void spmv(int *starts, int *columns, float *values, float *x, float *y, int n) {
  gpu::spmv OVER(n)(starts, columns, values, x, y, n);
}

void fft1024(float2 *x, float2 *y, int rows, float2 *other) {
  int count = rows * 512;
  for (int span = 1; span < 1024; span *= 4) {
    gpu::fft_pass OVER(count)(span == 1 ? x : y, other, 1024, span, count);
    gpu::fft_pass OVER(count)(other, y, 1024, 2 * span, count);
  }
}

void nearest_centre(float *points, float *centres, int *labels, int dim, int n, int count) {
  gpu::nearest_centre OVER(n)(points, centres, labels, dim, n, count);
}

void mandelbrot(u32 *steps, int width, int height, int limit) {
  gpu::mandelbrot OVER_2D(width, height)(steps, width, height, limit);
}
}
