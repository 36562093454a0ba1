// Packing genes into items for CuPy to sort, and unpacking them. An item holds a key, with the
// gene's position in the bits below it and, for one flat sort of a whole stack, its sample above.
// A thread a gene; the grid's y counts samples.
#include "common.cuh"

using Item = unsigned long long;

struct Packing {
  int key_bits, position_bits;

  // The key of the genes that go last.
  __device__ Item last() const { return (1ULL << key_bits) - 1; }
  __device__ Item key(Item item) const { return item >> position_bits & last(); }
  __device__ int gene(Item item) const { return (int)(item & ((1ULL << position_bits) - 1)); }
  __device__ Item pack(Item key, int gene, bool is_flat) const {
    const Item sample = is_flat ? (Item)blockIdx.y << key_bits : 0;
    return (sample | key) << position_bits | (Item)gene;
  }
};

__device__ inline int own_gene() { return blockIdx.x * blockDim.x + threadIdx.x; }

extern "C" __global__ void __launch_bounds__(128)
pack_x(const double* x, const bool* taking_part, double largest, long long n_genes, int key_bits,
       int position_bits, bool is_flat, unsigned long long* items) {
  const int gene = own_gene();
  if (gene >= n_genes) return;
  const Packing packing{key_bits, position_bits};
  const long long at = blockIdx.y * n_genes + gene;
  // A corrupt matrix is only refused later, and must not move a gene to another sample meanwhile.
  const Item key = (Item)(fmin(fmax(x[at], -largest), largest) + largest);
  items[at] = packing.pack(taking_part[at] ? key : packing.last(), gene, is_flat);
}

extern "C" __global__ void __launch_bounds__(128)
unpack_x(const unsigned long long* items, const double* x, const double* y, long long n_genes,
         int key_bits, int position_bits, long long* places, double* sorted_x, double* sorted_y,
         long long* sizes) {
  const int place = own_gene();
  if (place >= n_genes) return;
  const Packing packing{key_bits, position_bits};
  const long long row = blockIdx.y * n_genes, from = row + packing.gene(items[row + place]);
  places[row + place] = from;
  sorted_x[row + place] = x[from];
  sorted_y[row + place] = y[from];
  auto takes_part = [&](int i) {
    return i < n_genes && packing.key(items[row + i]) != packing.last();
  };
  if (takes_part(place) ? !takes_part(place + 1) : place == 0) {
    sizes[blockIdx.y] = place + takes_part(place);
  }
}

extern "C" __global__ void __launch_bounds__(128)
unsort_trend(const double* trend, const bool* kept, const double* n_cells, const long long* places,
             long long n_genes, double* means, bool* outliers) {
  if (own_gene() >= n_genes) return;
  const long long at = blockIdx.y * n_genes + own_gene();
  means[places[at]] = trend[at] / n_cells[blockIdx.y];
  outliers[places[at]] = !kept[at];
}

extern "C" __global__ void __launch_bounds__(128)
pack_scores(const double* scores, long long n_genes, int key_bits, int position_bits, bool is_flat,
            unsigned long long* items) {
  const int gene = own_gene();
  if (gene >= n_genes) return;
  const Packing packing{key_bits, position_bits};
  const long long at = blockIdx.y * n_genes + gene;
  constexpr double LARGEST_FLOAT = 3.4028234663852886e38;
  constexpr unsigned SIGN = 1u << 31;
  const float rounded = (float)fmin(fmax(scores[at], -LARGEST_FLOAT), LARGEST_FLOAT);
  const unsigned bits = __float_as_uint(rounded);
  // Keys ascend as scores descend, and -0 has the key of 0.
  const unsigned key = bits > SIGN ? bits : SIGN - 1 - (bits & ~SIGN);
  items[at] = packing.pack(isnan(scores[at]) ? packing.last() : key, gene, is_flat);
}

extern "C" __global__ void __launch_bounds__(128)
unpack_scores(const unsigned long long* items, long long n_genes, int key_bits, int position_bits,
              long long depth, int* order) {
  const int place = own_gene();
  if (place >= depth) return;
  const Packing packing{key_bits, position_bits};
  const Item item = items[blockIdx.y * n_genes + place];
  const int gene = packing.gene(item);
  order[blockIdx.y * depth + place] = packing.key(item) == packing.last() ? -1 - gene : gene;
}
