/* The dtype and shape of each tensor. */
#include "holders/torch/torch.h"

#include "base/size.h"

/* In the order of c10::ScalarType, which only ever grows at its end. */
static const struct {
    const char *name;
    unsigned bytes;
} dtypes[] = {
    {"uint8", 1},
    {"int8", 1},
    {"int16", 2},
    {"int32", 4},
    {"int64", 8},
    {"float16", 2},
    {"float32", 4},
    {"float64", 8},
    {"complex32", 4},
    {"complex64", 8},
    {"complex128", 16},
    {"bool", 1},
    {"qint8", 1},
    {"quint8", 1},
    {"qint32", 4},
    {"bfloat16", 2},
    {"quint4x2", 1},
    {"quint2x4", 1},
    {"bits1x8", 1},
    {"bits2x4", 1},
    {"bits4x2", 1},
    {"bits8", 1},
    {"bits16", 2},
    {"float8_e5m2", 1},
    {"float8_e4m3fn", 1},
    {"float8_e5m2fnuz", 1},
    {"float8_e4m3fnuz", 1},
    {"uint16", 2},
    {"uint32", 4},
    {"uint64", 8},
    {"uint1", 1},
    {"uint2", 1},
    {"uint3", 1},
    {"uint4", 1},
    {"uint5", 1},
    {"uint6", 1},
    {"uint7", 1},
    {"int1", 1},
    {"int2", 1},
    {"int3", 1},
    {"int4", 1},
    {"int5", 1},
    {"int6", 1},
    {"int7", 1},
    {"float8_e8m0fnu", 1},
    {"float4_e2m1fn_x2", 1},
    {"bcomplex32", 4},
    {"float8_e5m3fnu", 1},
};

/* From the start of a TensorImpl's sizes: their number, then five inline with their strides, or a
 * pointer to more. */
enum { SIZES = 8, INLINE_DIMENSIONS = 5, ELEMENTS = 96, DTYPE = 104, DEVICE = 106 };
enum { MAX_DIMENSIONS = 64, FIRST_CANDIDATE = 32, LAST_CANDIDATE = 96, SAMPLES = 64 };

struct shape {
    int64_t sizes[MAX_DIMENSIONS];
    uint64_t dimensions, elements;
};

/* True only if the sizes multiply to the number of elements, and the device is a CUDA one. */
static bool read_shape(struct target *target, addr_t at, struct shape *shape)
{
    enum { CUDA = 1 };
    shape->dimensions = target_word(target, at);
    addr_t sizes =
        shape->dimensions > INLINE_DIMENSIONS ? target_word(target, at + SIZES) : at + SIZES;
    if (shape->dimensions > MAX_DIMENSIONS ||
        !target_read(target, sizes, shape->sizes, 8 * shape->dimensions))
        return false;
    shape->elements = 1;
    for (uint64_t i = 0; i < shape->dimensions; i++)
        if (shape->sizes[i] < 0 ||
            __builtin_mul_overflow(shape->elements, shape->sizes[i], &shape->elements))
            return false;
    return shape->elements == target_word(target, at + ELEMENTS) &&
           target_u8(target, at + DEVICE) == CUDA;
}

static unsigned find_sizes(struct reader *reader, const struct graph *graph)
{
    unsigned best = 0, best_votes = 0;
    for (unsigned offset = FIRST_CANDIDATE; offset <= LAST_CANDIDATE; offset += 8) {
        unsigned votes = 0;
        vec_each (node, &graph->nodes) {
            struct shape shape;
            if (node->kind == NODE_TENSOR)
                votes += read_shape(reader->target, intrusive_body(reader, node->address) + offset,
                                    &shape);
            if (votes == SAMPLES)
                return offset;
        }
        if (votes > best_votes) {
            best = offset;
            best_votes = votes;
        }
    }
    return best;
}

void read_shapes(struct reader *reader, struct graph *graph)
{
    unsigned offset = find_sizes(reader, graph);
    vec_each (node, &graph->nodes) {
        if (node->kind != NODE_TENSOR)
            continue;
        addr_t at = intrusive_body(reader, node->address) + offset;
        struct tensor tensor = {0};
        struct shape shape;
        if (offset && read_shape(reader->target, at, &shape)) {
            int64_t *sizes = arena_allocate(&reader->snapshot->arena, 8 * shape.dimensions);
            for (uint64_t i = 0; i < shape.dimensions; i++)
                sizes[i] = shape.sizes[i];
            tensor = (struct tensor){.shape = sizes, .dimensions = shape.dimensions};
            unsigned dtype = target_u32(reader->target, at + DTYPE) & 0xffff;
            if (dtype < LENGTH(dtypes)) {
                tensor.dtype = dtypes[dtype].name;
                tensor.bytes =
                    shape.elements < SIZE_LIMIT ? shape.elements * dtypes[dtype].bytes : SIZE_LIMIT;
            }
        }
        node->detail = graph->tensors.count;
        vec_push(&graph->tensors, tensor);
    }
}
