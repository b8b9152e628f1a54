package memseg

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"unsafe"
)

func TestThePoolRefusesHugePages(t *testing.T) {
	if _, err := os.Stat("/sys/kernel/mm/transparent_hugepage"); err != nil {
		t.Skip("this kernel has no transparent huge pages")
	}
	address := uintptr(unsafe.Pointer(&newPoolOn(t, 256, systemPaging).arena.bytes[0]))
	mappings, err := os.ReadFile("/proc/self/smaps")
	if err != nil {
		t.Fatal(err)
	}
	var inPool bool
	for line := range strings.Lines(string(mappings)) {
		var start, end uintptr
		if _, err := fmt.Sscanf(line, "%x-%x", &start, &end); err == nil {
			inPool = start <= address && address < end
		} else if inPool && strings.HasPrefix(line, "VmFlags:") && slices.Contains(strings.Fields(line), "nh") {
			return
		}
	}
	t.Error("the pool's mapping lacks the flag nh")
}
