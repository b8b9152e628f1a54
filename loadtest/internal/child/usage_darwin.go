package child

import "syscall"

func peakRSSBytes(r *syscall.Rusage) (int64, error) { return r.Maxrss, nil }
