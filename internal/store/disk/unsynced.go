package disk

// Unsynced returns a Dir that never waits for the disk, and promises nothing after a power cut.
func Unsynced(d Dir) Dir { return unsyncedDir{d} }

type unsyncedDir struct{ Dir }

func (unsyncedDir) Sync() error { return nil }

func (d unsyncedDir) Create(name string) (File, error) {
	f, err := d.Dir.Create(name)
	if err != nil {
		return nil, err
	}
	return unsyncedFile{f}, nil
}

type unsyncedFile struct{ File }

func (unsyncedFile) Sync() error          { return nil }
func (unsyncedFile) WriteBack(_, _ int64) {}
