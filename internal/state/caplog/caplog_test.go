package caplog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func create(t testing.TB, limit int64) (*Writer, *os.Root) {
	t.Helper()
	dir, err := os.OpenRoot(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	w, err := Create(dir, limit)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { w.Close(); dir.Close() })
	return w, dir
}

func open(t testing.TB, dir *os.Root) *Reader {
	t.Helper()
	r, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Close() })
	return r
}

func rest(t testing.TB, r *Reader) string {
	t.Helper()
	data, err := io.ReadAll(r)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestKeepsTheNewestWithinTheLimit(t *testing.T) {
	const limit = 800
	w, dir := create(t, limit)
	random := rand.New(rand.NewPCG(1, 2))
	var all strings.Builder
	for i := range 60 {
		chunk := strings.Repeat(fmt.Sprint(i, " "), random.IntN(400))
		all.WriteString(chunk)
		io.WriteString(w, chunk)
		r := open(t, dir)
		kept := rest(t, r)
		r.Close() // an open file outlives its removal
		if !strings.HasSuffix(all.String(), kept) || len(kept) > limit || len(kept) < min(all.Len(), limit*7/8) {
			t.Fatalf("after %d bytes the log holds %d: %q", all.Len(), len(kept), kept)
		}
	}
}

func TestFollowAccountsForEveryByte(t *testing.T) {
	w, dir := create(t, 4096)
	var all []byte
	for i := range 20000 {
		all = fmt.Appendln(all, i)
	}
	r := open(t, dir)
	var at int64
	r.Missed = func(n int64) { at += n }
	var ended atomic.Bool
	go func() {
		for line := range bytes.Lines(all) {
			w.Write(line)
		}
		ended.Store(true)
	}()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	check := writerFunc(func(p []byte) (int, error) {
		if !bytes.HasPrefix(all[at:], p) {
			return 0, fmt.Errorf("at %d: read %q", at, p)
		}
		at += int64(len(p))
		return len(p), nil
	})
	if err := r.Follow(ctx, check, ended.Load); err != nil {
		t.Fatal(err)
	}
	if at != int64(len(all)) {
		t.Errorf("read or missed %d bytes of %d", at, len(all))
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestCopyPresentIsNotOutrun(t *testing.T) {
	w, dir := create(t, 8000)
	io.WriteString(w, "once")
	writes := 0
	echo := writerFunc(func(p []byte) (int, error) {
		if writes++; writes > 1 {
			return 0, errors.New("it read what came later")
		}
		return w.Write(p)
	})
	if err := open(t, dir).CopyPresent(t.Context(), echo); err != nil || writes != 1 {
		t.Errorf("%v after %d writes", err, writes)
	}
}

func TestTailIsOfOneMoment(t *testing.T) {
	w, dir := create(t, 80)
	const tail = "a line across files\nand another\n"
	io.WriteString(w, "old\n"+tail)
	r := open(t, dir)
	if err := r.SeekTail(2); err != nil {
		t.Fatal(err)
	}
	io.WriteString(w, strings.Repeat("later\n", 100))
	var got strings.Builder
	if err := r.CopyPresent(t.Context(), &got); err != nil || got.String() != tail {
		t.Errorf("got %q, %v", &got, err)
	}
}

func TestOvertakenReaderIsTold(t *testing.T) {
	w, dir := create(t, 80)
	r := open(t, dir)
	var missed int64
	r.Missed = func(n int64) { missed += n }
	w.Write(make([]byte, 200))
	if read := len(rest(t, r)); read != 90 || missed != 110 {
		t.Errorf("read %d and missed %d, want 90 (the open file and the log) and 110", read, missed)
	}
}

func TestFollowIsCanceled(t *testing.T) {
	_, dir := create(t, 80)
	ctx, cancel := context.WithCancel(t.Context())
	err := open(t, dir).Follow(ctx, io.Discard, func() bool { cancel(); return false })
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestRefusedBytesAreCountedAndMentioned(t *testing.T) {
	w, dir := create(t, 8000)
	io.WriteString(w, "before")
	working := w.file
	w.file, _ = dir.Open(segmentName(0)) // refuses writes, as a full disk does
	for range 2 {
		if n, err := io.WriteString(w, "12345"); n != 5 || err != nil {
			t.Fatalf("Write = %d, %v", n, err)
		}
	}
	w.file.Close()
	w.file = working
	io.WriteString(w, "after")
	got := rest(t, open(t, dir))
	if !strings.HasPrefix(got, "before\n[contain: 10 bytes of output were lost: ") || !strings.HasSuffix(got, "]\nafter") || w.Lost() != 10 {
		t.Errorf("lost %d, log %q", w.Lost(), got)
	}
}

func TestNoLog(t *testing.T) {
	dir, err := os.OpenRoot(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer dir.Close()
	if _, err := Open(dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

func FuzzSeekTail(f *testing.F) {
	for _, text := range []string{"", "\n", "a", "one\ntwo\nthree\n", "one\n\n\ntwo", "12345\n12345\n", strings.Repeat("line\n", 30)} {
		for _, lines := range []uint8{0, 1, 2, 200} {
			f.Add(text, lines)
		}
	}
	f.Fuzz(func(t *testing.T, text string, lines uint8) {
		w, dir := create(t, 48)
		io.WriteString(w, text)
		all := strings.SplitAfter(rest(t, open(t, dir)), "\n")
		if all[len(all)-1] == "" {
			all = all[:len(all)-1]
		}
		want := strings.Join(all[max(0, len(all)-int(lines)):], "")
		r := open(t, dir)
		if err := r.SeekTail(int(lines)); err != nil {
			t.Fatal(err)
		}
		if got := rest(t, r); got != want {
			t.Errorf("last %d lines of %q: got %q, want %q", lines, text, got, want)
		}
	})
}
