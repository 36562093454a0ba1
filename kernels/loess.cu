// Local fits at the knots, and the curve between them. The grid's x counts samples x spans.
#include "common.cuh"

struct Quadratic {
  double c0, c1, c2;
};

struct Fit {
  double value, slope;
  double centre;                 // the x that the two polynomials are centred on
  Quadratic on_value, on_slope;  // a neighbour's influence, before its weight
};
static_assert(sizeof(Fit) == N_COEFFICIENTS * sizeof(double));

__device__ inline double tricube(double distance) {
  const double inner = 1.0 - fabs(distance) * distance * distance;
  return inner * inner * inner;
}

// Solves the normal equations by LDL', leaving out the powers above `degree`.
__device__ inline Quadratic solve(const double (&m)[5], int degree, Quadratic b) {
  const double l10 = m[1] / m[0], l20 = m[2] / m[0];
  const double pivot1 = m[2] - l10 * m[1];
  const double inverse1 = degree >= 1 && pivot1 > ROUNDING * m[2] ? 1.0 / pivot1 : 0.0;
  const double l21 = (m[3] - l20 * m[1]) * inverse1;
  const double pivot2 = m[4] - l20 * m[2] - l21 * l21 * pivot1;
  const double inverse2 =
      degree >= 2 && inverse1 > 0 && pivot2 > ROUNDING * m[4] ? 1.0 / pivot2 : 0.0;
  const double z1 = b.c1 - l10 * b.c0;
  const double c2 = (b.c2 - l20 * b.c0 - l21 * z1) * inverse2;
  const double c1 = z1 * inverse1 - l21 * c2;
  return {b.c0 / m[0] - l10 * c1 - l20 * c2, c1, c2};
}

// Called by a whole warp. The value is NaN if no neighbour is kept. Without `kept`, all are.
__device__ Fit fit_at(const double* x, const double* y, const bool* kept, int n, double knot,
                      double radius, int degree) {
  const int lane = threadIdx.x % WARP;
  const int centre = partition_point(0, n, [&](int i) { return x[i] < knot; });
  const int low = partition_point(0, centre, [&](int i) { return !(knot - x[i] < radius); });
  const int high = partition_point(centre, n, [&](int i) { return x[i] - knot < radius; });

  // The kept neighbours at both ends, and on both sides of the knot.
  int first = low, last = high - 1;
  int below = centre > low ? centre - 1 : -1, above = centre < high ? centre : n;
  if (kept) {
    first = above = n;
    last = below = -1;
    for (int i = low + lane; i < high; i += WARP) {
      if (!kept[i]) continue;
      first = min(first, i);
      last = i;
      if (i < centre) {
        below = i;
      } else {
        above = min(above, i);
      }
    }
    first = warp_min(first);
    last = warp_max(last);
    below = warp_max(below);
    above = warp_min(above);
  }
  if (last < first) return {not_a_number(), 0.0, 0.0, {}, {}};

  // Powers about the nearest gene stay well conditioned where all are far away.
  const bool from_below = above == n || (below >= 0 && knot - x[below] <= x[above] - knot);
  const int nearest = from_below ? below : above;
  const double x0 = x[nearest], y0 = y[nearest], lowest = x[first], highest = x[last];
  const double scale = 1.0 / radius;
  double m[5] = {}, t[3] = {};
  bool has_third_x = false;
  for (int i = first + lane; i <= last; i += WARP) {
    if (kept && !kept[i]) continue;
    if (x[i] != lowest && x[i] != highest) has_third_x = true;
    const double d = (x[i] - x0) * scale, dy = y[i] - y0;
    double weight = tricube((x[i] - knot) * scale);
#pragma unroll
    for (int power = 0; power < 5; power++) {
      m[power] += weight;
      if (power < 3) t[power] += weight * dy;
      weight *= d;
    }
  }
#pragma unroll
  for (int power = 0; power < 5; power++) {
    m[power] = warp_sum(m[power]);
    if (power < 3) t[power] = warp_sum(t[power]);
  }
  has_third_x = __any_sync(ALL_LANES, has_third_x);

  const int solvable = min(degree, has_third_x ? 2 : lowest != highest ? 1 : 0);
  const double at = (knot - x0) * scale;
  const Quadratic a = solve(m, solvable, {1.0, at, at * at});
  const Quadratic b = solve(m, solvable, {0.0, scale, 2.0 * at * scale});
  return {y0 + (a.c0 * t[0] + a.c1 * t[1] + a.c2 * t[2]), b.c0 * t[0] + b.c1 * t[1] + b.c2 * t[2],
          x0, a, b};
}

// A warp a knot.
extern "C" __global__ void __launch_bounds__(128)
fit_knots(const double* x, const double* y, const bool* kept, const long long* sizes,
          long long n_genes, const double* positions, const double* radii, const int* counts,
          int n_spans, int capacity, int degree, double* fits) {
  const long long curve = blockIdx.x, sample = curve / n_spans, row = sample * n_genes;
  const int warps = blockDim.x / WARP, count = counts[curve];
  for (int k = blockIdx.y * warps + threadIdx.x / WARP; k < count; k += gridDim.y * warps) {
    const long long slot = curve * capacity + k;
    const Fit fit = fit_at(x + row, y + row, kept ? kept + row : kept, (int)sizes[sample],
                           positions[slot], radii[slot], degree);
    if (threadIdx.x % WARP == 0) ((Fit*)fits)[slot] = fit;
  }
}

struct Curve {
  const double* positions;
  const Fit* fits;
  int count;

  // The knot itself, or the nearest one that has neighbours, the lower on a tie.
  __device__ int lender(int k) const {
    int low = k, high = k;
    while (low >= 0 && isnan(fits[low].value)) low--;
    while (high < count && isnan(fits[high].value)) high++;
    if (high == count) return low >= 0 ? low : k;
    return low < 0 || positions[high] - positions[k] < positions[k] - positions[low] ? high : low;
  }
};

// Cubic Hermite interpolation at one x.
struct Hermite {
  int left, right;         // the knots that lend their values
  double rise, out, into;  // the weights of the right value, the left slope and the right slope

  __device__ Hermite(const Curve& curve, double x) {
    const int k =
        partition_point(1, curve.count - 1, [&](int i) { return curve.positions[i] < x; }) - 1;
    const double width = curve.positions[k + 1] - curve.positions[k];
    const double t = (x - curve.positions[k]) / width;
    left = curve.lender(k);
    right = curve.lender(k + 1);
    rise = t * t * (3.0 - 2.0 * t);
    out = left == k ? t * (1.0 - t) * (1.0 - t) * width : 0.0;
    into = right == k + 1 ? t * t * (t - 1.0) * width : 0.0;
  }

  __device__ double value(const Curve& curve) const {
    const Fit &a = curve.fits[left], &b = curve.fits[right];
    return a.value + (rise * (b.value - a.value) + out * a.slope + into * b.slope);
  }
};

// A gene's own part in a knot's value and slope, as they are weighted at that gene.
__device__ inline double influence(double x, double knot, double radius, const Fit& fit,
                                   double of_value, double of_slope) {
  const double scale = 1.0 / radius, weight = tricube((x - knot) * scale);
  if (!(weight > 0)) return 0.0;
  const double d = (x - fit.centre) * scale;
  const double on_value = fit.on_value.c0 + d * (fit.on_value.c1 + d * fit.on_value.c2);
  const double on_slope = fit.on_slope.c0 + d * (fit.on_slope.c1 + d * fit.on_slope.c2);
  return weight * (of_value * on_value + of_slope * on_slope);
}

// A block a curve.
extern "C" __global__ void __launch_bounds__(512)
fit_errors(const double* x, const double* y, const long long* sizes, long long n_genes,
           const double* positions, const double* radii, const int* counts, int n_spans,
           int capacity, const double* fits, double* rss, double* trace) {
  __shared__ double by_warp[2][512 / WARP];
  const long long which = blockIdx.x, sample = which / n_spans, offset = which * capacity;
  const Curve curve{positions + offset, (const Fit*)fits + offset, counts[which]};
  if (curve.count == 0) {
    if (threadIdx.x == 0) rss[which] = trace[which] = not_a_number();
    return;
  }
  double squares = 0, own = 0;
  for (int i = threadIdx.x; i < sizes[sample]; i += blockDim.x) {
    const double at = x[sample * n_genes + i];
    const Hermite h(curve, at);
    const double residual = y[sample * n_genes + i] - h.value(curve);
    squares += residual * residual;
    own += influence(at, curve.positions[h.left], radii[offset + h.left], curve.fits[h.left],
                     1.0 - h.rise, h.out) +
           influence(at, curve.positions[h.right], radii[offset + h.right], curve.fits[h.right],
                     h.rise, h.into);
  }
  squares = warp_sum(squares);
  own = warp_sum(own);
  if (threadIdx.x % WARP == 0) {
    by_warp[0][threadIdx.x / WARP] = squares;
    by_warp[1][threadIdx.x / WARP] = own;
  }
  __syncthreads();
  if (threadIdx.x < 2) {
    double total = 0;
    for (int warp = 0; warp < blockDim.x / WARP; warp++) total += by_warp[threadIdx.x][warp];
    (threadIdx.x == 0 ? rss : trace)[which] = total;
  }
}

// A thread a gene. The grid's y counts samples. Given y, it gives the residuals.
extern "C" __global__ void __launch_bounds__(128)
interpolate(const double* x, const double* y, const long long* sizes, long long n_genes,
            const double* positions, const int* counts, int n_spans, int capacity,
            const double* fits, double* values) {
  const long long sample = blockIdx.y, which = sample * n_spans, offset = which * capacity;
  const int gene = blockIdx.x * blockDim.x + threadIdx.x;
  if (gene >= n_genes) return;
  const Curve curve{positions + offset, (const Fit*)fits + offset, counts[which]};
  const long long at = sample * n_genes + gene;
  const bool defined = gene < sizes[sample] && curve.count > 0;
  const double value = defined ? Hermite(curve, x[at]).value(curve) : not_a_number();
  if (y) {
    const double residual = y[at] - value;
    values[at] = isfinite(residual) ? residual : __longlong_as_double(0x7ff0000000000000LL);  // +inf
  } else {
    values[at] = value;
  }
}
