"""A simulated CUDA device, on which an unedited script computes real values on the CPU.

C++ never sees a cuda device. A "GPU tensor" is a CPU tensor whose storage carries a tag (`tags`).
A function mode shows the tag to Python (`surface`), a dispatch mode carries it through aten ops and
judges them (`operators`), and stand-ins for the driver let torch's own `torch.cuda` run (`driver`).
With torch functions disabled, as they are for the guard's checks, a tensor is what it really is.
"""
