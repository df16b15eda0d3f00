"""What the kernel and the kubelet compute, as pure functions. Nothing of ours is imported here."""
