#ifndef NOGPU_UNUSED_H
#define NOGPU_UNUSED_H

/* NVIDIA's headers fix the parameters, and many mean nothing where no kernel runs. */
#define UNUSED __attribute__((unused))

#endif
