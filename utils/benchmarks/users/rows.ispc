// The kernels of rows/ in ISPC: a task for each group, and foreach for each loop along a row.

#include "common.isph"

/// The row's largest element, and the sum of exp(element - that), in one pass.
static inline void online_sum(Bf16s row, Int n, Float &top, Float &total) {
  float m = -3.4028234e38f, s = 0;
  foreach (i = 0 ... n) {
    float v = widen(row[i]);
    float next = max(m, v);
    s = s * exp(m - next) + exp(v - next);
    m = next;
  }
  top = reduce_max(m);
  total = reduce_add(s * exp(m - top));
}

task void softmax_task(Bf16s x, Bf16s y, Int n) {
  Int start = taskIndex * n;
  Float top, total;
  online_sum(x + start, n, top, total);
  Float scale = 1 / total;
  foreach (i = 0 ... n) y[start + i] = to_bf16(exp(widen(x[start + i]) - top) * scale);
}
export void softmax(Bf16s x, Bf16s y, Int n, Int rows) { launch[rows] softmax_task(x, y, n); }

task void softmax_regs_task(Bf16s x, Bf16s y, Int n) {
  Int start = taskIndex * n;
  Float v[4096];
  float m = -INFINITY, s = 0;
  foreach (i = 0 ... n) {
    v[i] = widen(x[start + i]);
    m = max(m, v[i]);
  }
  Float top = reduce_max(m);
  foreach (i = 0 ... n) {
    v[i] = exp(v[i] - top);
    s += v[i];
  }
  Float scale = 1 / reduce_add(s);
  foreach (i = 0 ... n) y[start + i] = to_bf16(v[i] * scale);
}
export void softmax_regs(Bf16s x, Bf16s y, Int rows, Int n) {
  assert(n <= 4096);
  launch[rows] softmax_regs_task(x, y, n);
}

task void ln_fwd_task(Bf16s x, Bf16s w, Bf16s b, Bf16s y, Floats mean, Floats rstd, Float eps, Int n) {
  Int start = taskIndex * n;
  float s = 0, q = 0;
  foreach (i = 0 ... n) s += widen(x[start + i]);
  Float mu = reduce_add(s) / n;
  foreach (i = 0 ... n) {
    float d = widen(x[start + i]) - mu;
    q += d * d;
  }
  Float r = rsqrt(reduce_add(q) / n + eps);
  mean[taskIndex] = mu;
  rstd[taskIndex] = r;
  foreach (i = 0 ... n) y[start + i] = to_bf16((widen(x[start + i]) - mu) * r * widen(w[i]) + widen(b[i]));
}
export void ln_fwd(Bf16s x, Bf16s w, Bf16s b, Bf16s y, Floats mean, Floats rstd, Float eps, Int rows, Int n) {
  launch[rows] ln_fwd_task(x, w, b, y, mean, rstd, eps, n);
}

task void ln_bwd_dx(Bf16s dy, Bf16s x, Bf16s w, Floats mean, Floats rstd, Bf16s dx, Floats pw,
                    Floats pb, Int rows, Int n) {
  Int part = taskIndex * n;
  foreach (i = 0 ... n) {
    pw[part + i] = 0;
    pb[part + i] = 0;
  }
  for (Int row = taskIndex; row < rows; row += taskCount) {
    Int start = row * n;
    Float mu = mean[row], r = rstd[row];
    float s0 = 0, s1 = 0;
    foreach (i = 0 ... n) {
      float wdy = widen(w[i]) * widen(dy[start + i]);
      s0 += (widen(x[start + i]) - mu) * r * wdy;
      s1 += wdy;
    }
    Float c0 = reduce_add(s0) / n, c1 = reduce_add(s1) / n;
    foreach (i = 0 ... n) {
      float xhat = (widen(x[start + i]) - mu) * r, g = widen(dy[start + i]);
      dx[start + i] = to_bf16((widen(w[i]) * g - (xhat * c0 + c1)) * r);
      pw[part + i] += g * xhat;
      pb[part + i] += g;
    }
  }
}

task void ln_bwd_dwdb(Floats pw, Floats pb, Bf16s dw, Bf16s db, Int parts, Int n) {
  foreach (i = taskIndex * 256 ... min((Int)(taskIndex + 1) * 256, n)) {
    float s0 = 0, s1 = 0;
    for (Int part = 0; part < parts; ++part) {
      s0 += pw[part * n + i];
      s1 += pb[part * n + i];
    }
    dw[i] = to_bf16(s0);
    db[i] = to_bf16(s1);
  }
}

export void ln_bwd(Bf16s dy, Bf16s x, Bf16s w, Floats mean, Floats rstd, Bf16s dx, Bf16s dw, Bf16s db,
                   Int rows, Int n, Floats scratch) {
  Int parts = min(512, rows);
  launch[parts] ln_bwd_dx(dy, x, w, mean, rstd, dx, scratch, scratch + parts * n, rows, n);
  sync;
  launch[(n + 255) / 256] ln_bwd_dwdb(scratch, scratch + parts * n, dw, db, parts, n);
}

task void rms_norm_task(Bf16s x, Bf16s w, Bf16s y, Float eps, Int n) {
  Int start = taskIndex * n;
  float squares = 0;
  foreach (i = 0 ... n) squares += widen(x[start + i]) * widen(x[start + i]);
  Float r = rsqrt(reduce_add(squares) / n + eps);
  foreach (i = 0 ... n) y[start + i] = to_bf16(widen(x[start + i]) * r * widen(w[i]));
}
export void rms_norm(Bf16s x, Bf16s w, Bf16s y, Float eps, Int rows, Int n) {
  launch[rows] rms_norm_task(x, w, y, eps, n);
}

task void add_rms_norm_task(Bf16s x, Bf16s residual, Bf16s w, Bf16s total, Bf16s y, Float eps, Int n) {
  Int start = taskIndex * n;
  float squares = 0;
  foreach (i = 0 ... n) {
    float v = widen(x[start + i]) + widen(residual[start + i]);
    total[start + i] = to_bf16(v);
    squares += v * v;
  }
  Float r = rsqrt(reduce_add(squares) / n + eps);
  foreach (i = 0 ... n) y[start + i] = to_bf16(widen(total[start + i]) * r * widen(w[i]));
}
export void add_rms_norm(Bf16s x, Bf16s residual, Bf16s w, Bf16s total, Bf16s y, Float eps, Int rows, Int n) {
  launch[rows] add_rms_norm_task(x, residual, w, total, y, eps, n);
}

task void rms_norm_bwd_task(Bf16s dy, Bf16s x, Bf16s w, Floats rstd, Bf16s dx, Int n) {
  Int start = taskIndex * n;
  Float r = rstd[taskIndex];
  float along = 0;
  foreach (i = 0 ... n) along += widen(dy[start + i]) * widen(w[i]) * widen(x[start + i]);
  Float c = reduce_add(along) * r * r / n;
  foreach (i = 0 ... n)
    dx[start + i] = to_bf16((widen(dy[start + i]) * widen(w[i]) - widen(x[start + i]) * c) * r);
}
export void rms_norm_bwd(Bf16s dy, Bf16s x, Bf16s w, Floats rstd, Bf16s dx, Int rows, Int n) {
  launch[rows] rms_norm_bwd_task(dy, x, w, rstd, dx, n);
}

task void cross_entropy_task(Bf16s logits, Ints labels, Floats loss, Int n) {
  Bf16s row = logits + taskIndex * n;
  Float top, total;
  online_sum(row, n, top, total);
  loss[taskIndex] = top + log(total) - widen(row[labels[taskIndex]]);
}
export void cross_entropy(Bf16s logits, Ints labels, Floats loss, Int n, Int rows) {
  launch[rows] cross_entropy_task(logits, labels, loss, n);
}

task void log_softmax_task(Floats x, Floats y, Int n) {
  Int start = taskIndex * n;
  float m = -INFINITY, s = 0;
  foreach (i = 0 ... n) m = max(m, x[start + i]);
  Float top = reduce_max(m);
  foreach (i = 0 ... n) s += exp(x[start + i] - top);
  Float offset = top + log(reduce_add(s));
  foreach (i = 0 ... n) y[start + i] = x[start + i] - offset;
}
export void log_softmax(Floats x, Floats y, Int n, Int rows) { launch[rows] log_softmax_task(x, y, n); }

task void softmax_bwd_task(Bf16s dy, Bf16s y, Bf16s dx, Int n) {
  Int start = taskIndex * n;
  float s = 0;
  foreach (i = 0 ... n) s += widen(dy[start + i]) * widen(y[start + i]);
  Float along = reduce_add(s);
  foreach (i = 0 ... n) dx[start + i] = to_bf16(widen(y[start + i]) * (widen(dy[start + i]) - along));
}
export void softmax_bwd(Bf16s dy, Bf16s y, Bf16s dx, Int n, Int rows) {
  launch[rows] softmax_bwd_task(dy, y, dx, n);
}

/// Saturates a finite value. Adding 2^14 leaves a subnormal result in the low bits, rounded.
static inline uint8 to_f8e4m3(float x) {
  float size = min(abs(x), 448.0f);
  uint32 bits = intbits(size);
  uint32 normal = (bits - (120 << 23) + 0x7ffff + ((bits >> 20) & 1)) >> 20;
  return (uint8)((size < 0.015625f ? intbits(size + 16384) : normal) | signbits(x) >> 24);
}

task void quantize_rows_task(Bf16s x, uniform uint8 q[], Floats scales, Int n) {
  Int start = taskIndex * n;
  float m = 1e-12f;
  foreach (i = 0 ... n) m = max(m, abs(widen(x[start + i])));
  Float scale = reduce_max(m) / 448;
  scales[taskIndex] = scale;
  foreach (i = 0 ... n) q[start + i] = to_f8e4m3(widen(x[start + i]) / scale);
}
export void quantize_rows(Bf16s x, uniform uint8 q[], Floats scales, Int n, Int rows) {
  launch[rows] quantize_rows_task(x, q, scales, n);
}

task void cosine_task(Floats a, Floats b, Floats out, Int n) {
  Int start = taskIndex * n;
  float ab = 0, aa = 0, bb = 0;
  foreach (i = 0 ... n) {
    float u = a[start + i], v = b[start + i];
    ab += u * v;
    aa += u * u;
    bb += v * v;
  }
  out[taskIndex] = reduce_add(ab) / max(sqrt(reduce_add(aa) * reduce_add(bb)), 1e-8f);
}
export void cosine(Floats a, Floats b, Floats out, Int n, Int rows) { launch[rows] cosine_task(a, b, out, n); }

task void argmax_task(Bf16s x, Ints out, Int n) {
  Int start = taskIndex * n;
  float best = -INFINITY;
  int place = n;
  foreach (i = 0 ... n) {
    float v = widen(x[start + i]);
    if (or(v > best, and(v == best, i < place))) {
      best = v;
      place = i;
    }
  }
  Float top = reduce_max(best);
  out[taskIndex] = reduce_min(best == top ? place : n);
}
export void argmax(Bf16s x, Ints out, Int n, Int rows) { launch[rows] argmax_task(x, out, n); }

task void matvec_task(Bf16s w, Bf16s x, Bf16s y, Int n) {
  Int start = taskIndex * n;
  float s = 0;
  foreach (i = 0 ... n) s += widen(w[start + i]) * widen(x[i]);
  y[taskIndex] = extract(to_bf16(reduce_add(s)), 0);
}
export void matvec(Bf16s w, Bf16s x, Bf16s y, Int rows, Int n) { launch[rows] matvec_task(w, x, y, n); }

task void cumsum_task(Floats x, Floats y, Int n) {
  Int start = taskIndex * n;
  Float carry = 0;
  foreach (i = 0 ... n) {
    float v = x[start + i];
    float within = exclusive_scan_add(v) + v;
    y[start + i] = carry + within;
    carry += extract(within, programCount - 1);
  }
}
export void cumsum(Floats x, Floats y, Int n, Int rows) { launch[rows] cumsum_task(x, y, n); }
