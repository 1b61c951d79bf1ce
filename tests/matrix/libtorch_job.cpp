// Keeps five autograd graphs, prints the allocated bytes and a tensor's address, and waits.
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <c10/cuda/CUDACachingAllocator.h>

#include <cstdio>
#include <sys/prctl.h>
#include <vector>

int main()
{
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    at::Tensor weight = at::empty({1024, 3072}, at::kCUDA).requires_grad_();
    std::vector<at::Tensor> losses;
    for (int step = 0; step < 5; step++)
        losses.push_back(weight.exp().sum());
    auto stats = c10::cuda::CUDACachingAllocator::getDeviceStats(0);
    std::printf("%ld %p\n", stats.allocated_bytes[0].current, weight.data_ptr());
    std::fflush(stdout);
    std::getchar();
}
