package workload

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// MaxRecordBytes is the largest record that an exchange can allow.
const MaxRecordBytes = 64 << 20

// Sizes is a distribution of record sizes. Its text is a list of SIZE or LEAST-MOST, each
// with an optional :WEIGHT, as in "100:9,1KiB-4KiB:1".
type Sizes struct {
	text   string
	ranges []sizeRange
}

type sizeRange struct {
	least, most int
	upTo        uint64 // the sum of the weights so far
}

// UnmarshalText parses a distribution.
func (s *Sizes) UnmarshalText(text []byte) error {
	*s = Sizes{text: string(text)}
	var total uint64
	for part := range strings.SplitSeq(s.text, ",") {
		span, weightText, weighted := strings.Cut(part, ":")
		weight := uint64(1)
		if weighted {
			var err error
			if weight, err = strconv.ParseUint(weightText, 10, 32); err != nil || weight == 0 {
				return fmt.Errorf("the weight in %q is not a whole number from 1 to %d", part, uint32(math.MaxUint32))
			}
		}
		leastText, mostText, isRange := strings.Cut(span, "-")
		if !isRange {
			mostText = leastText
		}
		least, leastErr := humanize.ParseBytes(leastText)
		most, mostErr := humanize.ParseBytes(mostText)
		switch {
		case leastErr != nil || mostErr != nil || least > most:
			return fmt.Errorf("%q is neither a size such as 100 or 4KiB, nor a rising range such as 64-1KiB", span)
		case most > MaxRecordBytes:
			return fmt.Errorf("%q is over the largest record, %s", span, humanize.IBytes(MaxRecordBytes))
		}
		total += weight
		s.ranges = append(s.ranges, sizeRange{int(least), int(most), total})
	}
	return nil
}

func (s Sizes) String() string { return s.text }

func (s Sizes) bounds() (least, most int) {
	least = math.MaxInt
	for _, r := range s.ranges {
		least, most = min(least, r.least), max(most, r.most)
	}
	return least, most
}

func (s Sizes) draw(random *rand.Rand) int {
	n := random.Uint64N(s.ranges[len(s.ranges)-1].upTo)
	r := s.ranges[slices.IndexFunc(s.ranges, func(r sizeRange) bool { return n < r.upTo })]
	return r.least + random.IntN(r.most-r.least+1)
}

// zipf returns a function that draws ranks below Keys. The standard library's cannot
// take the common exponents, which are 1 or less.
func zipf(exponent float64) func(*rand.Rand) int {
	upTo, total := make([]float64, Keys), 0.0
	for i := range upTo {
		total += math.Pow(float64(i+1), -exponent)
		upTo[i] = total
	}
	return func(random *rand.Rand) int {
		rank, _ := slices.BinarySearch(upTo, random.Float64()*total)
		return rank
	}
}

// makeText returns n bytes of made-up events, which compress about threefold.
func makeText(random *rand.Rand, n int) []byte {
	actions := []string{"view", "click", "search", "add_to_cart", "purchase", "sign_in"}
	regions := []string{"eu-west", "eu-north", "us-east", "ap-south"}
	text := make([]byte, 0, n+256)
	for len(text) < n {
		text = fmt.Appendf(text, `{"trace":"%016x%016x","user":%d,"action":%q,"region":%q,"path":"/catalog/items/%d","status":200,"elapsed_ms":%d}`+"\n",
			random.Uint64(), random.Uint64(), random.IntN(100_000), actions[random.IntN(len(actions))], regions[random.IntN(len(regions))], random.IntN(1000), random.IntN(100))
	}
	return text[:n]
}
