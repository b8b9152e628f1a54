package budget

import "github.com/shuffled-dev/shuffled/internal/memseg"

// maxRegions keeps one event loop's mappings far below the system's limit for a process.
const maxRegions = 2048

// SharedLoans pays for the memory that one event loop shares with its clients.
type SharedLoans struct {
	pool    *memseg.Pool
	demand  *Demand
	regions int
}

// NewSharedLoans returns an account with nothing borrowed.
func NewSharedLoans(pool *memseg.Pool, demand *Demand) *SharedLoans {
	return &SharedLoans{pool: pool, demand: demand}
}

// Borrow charges for one region, unless the memory is wanted for a claim.
func (s *SharedLoans) Borrow(bytes int) bool {
	if s.regions == maxRegions || s.demand.raised() || !s.pool.Share(bytes) {
		return false
	}
	s.regions++
	return true
}

// OnlyRevocable reports whether, for now, a region may be borrowed only if closing its link gives it back.
func (s *SharedLoans) OnlyRevocable() bool { return s.demand.expecting.Load() }

// Repay undoes Borrow.
func (s *SharedLoans) Repay(bytes int) {
	s.regions--
	s.pool.Share(-bytes)
}
