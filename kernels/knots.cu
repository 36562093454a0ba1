// Knot placement: R's k-d tree over sorted x, and the neighbourhood radius at each knot.
// A block takes one sample and span. The knots are the upper bounds of the tree's leaves, and any
// leaf can be found from the root alone, so threads share the leaves without a queue or a stack.
#include "common.cuh"

struct Leaf {
  int low, high;
  double bound;
};

// The nearest end of the middle's run of ties, trying upward first, or else the middle.
__device__ int split(const double* x, int low, int high) {
  const int middle = (low + high) / 2;
  const double tied = x[middle];
  if (tied != x[middle + 1]) return middle;
  const int up = partition_point(middle, high + 1, [&](int i) { return x[i] <= tied; }) - 1;
  const int down = partition_point(low, middle, [&](int i) { return x[i] < tied; }) - 1;
  if (up - middle <= middle - down) return up < high ? up : middle;
  return down >= low ? down : middle;
}

__device__ Leaf leaf_at(const double* x, int n, double pad, int leaf_size, int position) {
  Leaf leaf{0, n - 1, x[n - 1] + pad};
  double lower_bound = x[0] - pad;
  while (leaf.high - leaf.low + 1 > leaf_size) {
    const int cut = split(x, leaf.low, leaf.high);
    if (x[cut] == lower_bound || x[cut] == leaf.bound) break;
    if (position <= cut) {
      leaf.high = cut;
      leaf.bound = x[cut];
    } else {
      leaf.low = cut + 1;
      lower_bound = x[cut];
    }
  }
  return leaf;
}

__device__ double radius_at(const double* x, int n, double knot, int neighbours) {
  const int first = partition_point(
      0, n - neighbours, [&](int i) { return knot - x[i] > x[i + neighbours] - knot; });
  return fmax(fabs(x[first] - knot), fabs(x[first + neighbours - 1] - knot));
}

extern "C" __global__ void __launch_bounds__(256)
place_knots(const double* stack, const long long* sizes, long long n_genes, const double* spans,
            bool shares_spans, int n_spans, int capacity, double* positions, double* radii,
            int* counts) {
  __shared__ int shares[256];
  const long long fit = blockIdx.x;
  const double* x = stack + fit / n_spans * n_genes;
  const int n = (int)sizes[fit / n_spans], thread = threadIdx.x;
  const double span = spans[shares_spans ? fit % n_spans : fit];
  const int neighbours = min(n, (int)floor(n * span + 1e-5));
  if (neighbours < MIN_NEIGHBOURS) {
    if (thread == 0) counts[fit] = 0;
    return;
  }
  const int leaf_size = (int)floor(n * span * 0.2);
  const double pad = 0.005 * (x[n - 1] - x[0]);

  // A thread owns the leaves that start in its share of the positions.
  const int first = (int)((long long)n * thread / blockDim.x);
  const int last = (int)((long long)n * (thread + 1) / blockDim.x);
  auto for_each_knot = [&](auto visit) {
    if (thread == 0) visit(x[0] - pad);
    for (int position = first; position < last;) {
      const Leaf leaf = leaf_at(x, n, pad, leaf_size, position);
      if (leaf.low >= first) visit(leaf.bound);
      position = leaf.high + 1;
    }
  };

  int share = 0;
  for_each_knot([&](double) { share++; });
  shares[thread] = share;
  __syncthreads();

  int slot = 0;
  for (int other = 0; other < thread; other++) slot += shares[other];
  bool unusable = false;
  for_each_knot([&](double knot) {
    const double radius = radius_at(x, n, knot, neighbours);
    if (radius <= 0) unusable = true;
    if (slot < capacity) {
      positions[fit * capacity + slot] = knot;
      radii[fit * capacity + slot] = radius;
    }
    slot++;
  });
  unusable = __syncthreads_or(unusable);
  if (thread == blockDim.x - 1) counts[fit] = unusable ? 0 : slot;
}
