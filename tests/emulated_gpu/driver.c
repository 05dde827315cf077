// The few calls of the CUDA driver that CuPy makes, done on the CPU. Each function has the C
// signature of the one in CuPy that it stands for, less the trailing arguments that it ignores.
#include <Python.h>
#include <stdbool.h>
#include <ucontext.h>
#ifdef __x86_64__
#include <pmmintrin.h>
#endif

enum { KERNELS, PRODUCTS, COPIES, UPLOADS, DOWNLOADS, EVENTS };
long totals[EVENTS];

// The device

enum { WARP = 32, MOST_THREADS = 1024 };

PyObject *return_none(void) { Py_RETURN_NONE; }
intptr_t return_zero(void) { return 0; }
intptr_t return_one(void) { return 1; }
PyObject *query(void) { return PyLong_FromLong(0); }  // cudaSuccess: the work is done
PyObject *synchronize(void) { Py_RETURN_NONE; }
int version(void) { return 12090; }
int major_version(void) { return 12; }

int device_attribute(int attribute) {
    enum { WARP_SIZE = 10, CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76 };
    switch (attribute) {
        case WARP_SIZE: return WARP;
        case CAPABILITY_MAJOR: return 8;
        case CAPABILITY_MINOR: return 0;
        default: return MOST_THREADS;
    }
}

PyObject *device_properties(void) {
    return Py_BuildValue("{s:i,s:y}", "warpSize", WARP, "name", "CPU emulation (not a GPU)");
}

// Memory

void *allocate(size_t bytes) {
    void *memory = aligned_alloc(512, (bytes / 512 + 1) * 512);
    if (!memory) return PyErr_NoMemory();
    return memset(memory, 0xff, bytes);  // NaN, so that reading what was never written shows
}

PyObject *release(void *memory) {
    free(memory);
    Py_RETURN_NONE;
}

PyObject *copy(void *to, void *from, size_t bytes, int kind) {
    enum { HOST_TO_DEVICE = 1, DEVICE_TO_HOST = 2 };
    totals[kind == HOST_TO_DEVICE ? UPLOADS : kind == DEVICE_TO_HOST ? DOWNLOADS : COPIES]++;
    if (to < from + bytes && from < to + bytes)
        return PyErr_Format(PyExc_SystemError, "CUDA leaves a copy undefined if its sides overlap");
    memcpy(to, from, bytes);
    Py_RETURN_NONE;
}

PyObject *fill(void *to, int value, size_t bytes) {
    totals[COPIES]++;
    memset(to, value, bytes);
    Py_RETURN_NONE;
}

// Threads. Those of one block wait for each other at barriers, so each needs a stack of its own.
// They take turns on one core: a thread runs until it has to wait.

typedef struct { unsigned x, y, z; } Index;
typedef struct { void (*run)(void **arguments); bool is_elementwise, is_float32; } Kernel;
typedef struct { int alive, arrived; long passed; } Barrier;
typedef struct { void *place[5]; Index index; bool running; } Thread;

Index threadIdx, blockIdx, blockDim, gridDim;
char shuffled[MOST_THREADS][16];  // what each thread offers to the others in its warp

static Thread threads[MOST_THREADS];
static char stacks[MOST_THREADS][(1 << 15) + 320];  // an odd size spreads them over the cache
static Barrier block, warps[MOST_THREADS / WARP];
static void *launcher[5];
static int current, thread_count;
static Kernel *kernel;
static void **arguments;

// noipa: the optimizer must assume that anything changes while other threads have their turns.
__attribute__((noipa)) static void resume(void **place) { __builtin_longjmp(place, 1); }

// Gives the turn to the next thread that is running, or to the launcher if there is none.
static void yield(void) {
    if (__builtin_setjmp(threads[current].place)) return;
    if (!block.alive) resume(launcher);
    do current = current + 1 < thread_count ? current + 1 : 0;
    while (!threads[current].running);
    threadIdx = threads[current].index;
    resume(threads[current].place);
}

static void thread_main(void) {
    for (;;) {
        yield();
        kernel->run(arguments);
        threads[current].running = false;
        block.alive--;
        warps[current / WARP].alive--;
    }
}

// Starts each thread on its stack, once. ucontext is too slow for more: it makes system calls.
__attribute__((constructor)) static void make_threads(void) {
    static ucontext_t context;
    for (current = 0; current < MOST_THREADS; current++) {
        getcontext(&context);
        context.uc_stack = (stack_t){.ss_sp = stacks[current], .ss_size = sizeof stacks[0]};
        makecontext(&context, thread_main, 0);
        if (!__builtin_setjmp(launcher)) setcontext(&context);
    }
}

static inline void wait_at(Barrier *barrier) {
    long passed = barrier->passed;
    barrier->arrived++;
    while (barrier->passed == passed && barrier->arrived < barrier->alive) yield();
    if (barrier->passed == passed) *barrier = (Barrier){barrier->alive, 0, passed + 1};
}

void wait_for_block(void) { wait_at(&block); }
void wait_for_warp(void) { wait_at(&warps[current / WARP]); }

static Index position(unsigned flat, Index size) {
    return (Index){flat % size.x, flat / size.x % size.y, flat / size.x / size.y};
}

static void run_block(void) {
    block.alive = thread_count = blockDim.x * blockDim.y * blockDim.z;
    for (int thread = 0; thread < thread_count; thread++) {
        threads[thread].index = position(thread, blockDim);
        threads[thread].running = true;
        warps[thread / WARP].alive++;
    }
    current = 0;
    threadIdx = threads[0].index;
    if (!__builtin_setjmp(launcher)) resume(threads[0].place);
}

// Kernels

// compiler.py gives a kernel's address in place of its name.
void *kernel_at(intptr_t module, PyObject *address) {
    return (void *)strtoull(PyUnicode_AsUTF8(address), NULL, 10);
}

PyObject *launch(Kernel *which, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                 unsigned block_y, unsigned block_z, unsigned shared, intptr_t stream, void **given) {
    totals[KERNELS]++;
    kernel = which;
    arguments = given;
#ifdef __x86_64__
    // CuPy flushes float32 subnormals to zero. A CPU can do so only for both precisions at once.
    unsigned settings = _mm_getcsr();
    if (kernel->is_float32) _mm_setcsr(settings | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
#endif
    if (!kernel->is_elementwise) {
        gridDim = (Index){grid_x, grid_y, grid_z};
        blockDim = (Index){block_x, block_y, block_z};
        for (unsigned flat = 0; flat < grid_x * grid_y * grid_z; flat++) {
            blockIdx = position(flat, gridDim);
            run_block();
        }
    } else {  // an elementwise kernel loops over its share of the elements: one thread takes all
        gridDim = blockDim = (Index){1, 1, 1};
        threadIdx = blockIdx = (Index){0, 0, 0};
        kernel->run(arguments);
    }
#ifdef __x86_64__
    _mm_setcsr(settings);
#endif
    Py_RETURN_NONE;
}
