package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
)

// The encoding follows the Go types, and keeps strings as the bytes they are:
//
//	bool, integer  a varint
//	string         its length, its bytes
//	slice, array   its length, its elements
//	pointer        0 for nil, or 1 and the value
//	*os.File       0 for nil, or its place among the frame's files, from 1
//	struct         how many fields are not zero; for each, its name and its value as strings
//
// Fields are named so that two builds that differ fail, and do not misread each other.

// maxExpansion bounds the memory that one message may decode into.
const maxExpansion = 4 * maxPayload

var (
	fileType     = reflect.TypeFor[*os.File]()
	errMalformed = errors.New("malformed message")
)

type encoder struct {
	data  []byte
	files []*os.File
}

func (e *encoder) number(n uint64) { e.data = binary.AppendUvarint(e.data, n) }

func (e *encoder) text(s string) {
	e.number(uint64(len(s)))
	e.data = append(e.data, s...)
}

func (e *encoder) value(v reflect.Value) {
	switch kind := v.Kind(); {
	case v.CanInt():
		e.data = binary.AppendVarint(e.data, v.Int())
	case v.CanUint():
		e.number(v.Uint())
	case kind == reflect.String:
		e.text(v.String())
	case kind == reflect.Slice || kind == reflect.Array:
		e.number(uint64(v.Len()))
		for i := range v.Len() {
			e.value(v.Index(i))
		}
	case kind == reflect.Struct:
		e.fields(v)
	case v.IsZero(): // false or nil
		e.number(0)
	case kind == reflect.Bool:
		e.number(1)
	case v.Type() == fileType:
		e.number(uint64(len(e.files)) + 1)
		file, _ := reflect.TypeAssert[*os.File](v)
		e.files = append(e.files, file)
	case kind == reflect.Pointer:
		e.number(1)
		e.value(v.Elem())
	default:
		panic("wire: cannot carry a " + v.Type().String())
	}
}

func (e *encoder) fields(v reflect.Value) {
	start, count := len(e.data), 0
	for i := range v.NumField() {
		if field := v.Field(i); field.CanInterface() && !field.IsZero() {
			e.text(v.Type().Field(i).Name)
			content := len(e.data)
			e.value(field)
			e.insert(content, len(e.data)-content)
			count++
		}
	}
	e.insert(start, count)
}

// insert puts a number before what it counts, once that is known.
func (e *encoder) insert(at, n int) {
	var number [binary.MaxVarintLen64]byte
	e.data = slices.Insert(e.data, at, binary.AppendUvarint(number[:0], uint64(n))...)
}

type decoder struct {
	data  []byte
	files []*os.File // each becomes nil once it has an owner
	spent uint64     // bytes allocated for slices
	err   error
}

func (d *decoder) fail(err error) {
	if d.err == nil {
		d.err = err
	}
	d.data = nil
}

func (d *decoder) number() uint64 {
	n, size := binary.Uvarint(d.data)
	if size <= 0 {
		d.fail(errMalformed)
		return 0
	}
	d.data = d.data[size:]
	return n
}

// length reads a count of things that each take at least a byte.
func (d *decoder) length() int {
	n := d.number()
	if n > uint64(len(d.data)) {
		d.fail(errMalformed)
		return 0
	}
	return int(n)
}

func (d *decoder) bytes() []byte {
	n := d.length()
	b := d.data[:n]
	d.data = d.data[n:]
	return b
}

func (d *decoder) value(v reflect.Value) {
	switch kind := v.Kind(); {
	case v.CanInt():
		zigzag := d.number()
		v.SetInt(int64(zigzag>>1) ^ -int64(zigzag&1))
	case v.CanUint():
		v.SetUint(d.number())
	case kind == reflect.Bool:
		v.SetBool(d.number() != 0)
	case kind == reflect.String:
		v.SetString(string(d.bytes()))
	case kind == reflect.Slice || kind == reflect.Array:
		d.elements(v)
	case kind == reflect.Struct:
		d.fields(v)
	case v.Type() == fileType:
		d.file(v)
	case kind == reflect.Pointer:
		if d.number() != 0 {
			v.Set(reflect.New(v.Type().Elem()))
			d.value(v.Elem())
		}
	default:
		d.fail(errMalformed)
	}
}

func (d *decoder) elements(v reflect.Value) {
	n := d.length()
	d.spent += uint64(n) * uint64(v.Type().Elem().Size())
	if v.Kind() == reflect.Slice && d.spent <= maxExpansion {
		v.Set(reflect.MakeSlice(v.Type(), n, n))
	}
	if n != v.Len() {
		d.fail(errMalformed)
		return
	}
	for i := range n {
		d.value(v.Index(i))
	}
}

func (d *decoder) file(v reflect.Value) {
	switch n := d.number(); {
	case n == 0:
	case n > uint64(len(d.files)) || d.files[n-1] == nil:
		d.fail(errMalformed)
	default:
		v.Set(reflect.ValueOf(d.files[n-1]))
		d.files[n-1] = nil
	}
}

func (d *decoder) fields(v reflect.Value) {
	for range d.length() {
		name, content := string(d.bytes()), d.bytes()
		if d.err != nil {
			return
		}
		rest := d.data
		if field, ok := v.Type().FieldByName(name); ok && field.IsExported() && len(field.Index) == 1 {
			d.data = content
			d.value(v.Field(field.Index[0]))
		} else {
			d.fail(fmt.Errorf("unknown field %.64q; both ends must be of one release of contain", name))
		}
		if d.err == nil {
			d.data = rest
		}
	}
}

func closeAll(files []*os.File) {
	for _, file := range files {
		if file != nil {
			file.Close()
		}
	}
}

// Pack encodes plain data of a type that this package cannot import.
func Pack[T any](value T) string {
	var e encoder
	e.value(reflect.ValueOf(value))
	return string(e.data)
}

// Unpack is the inverse of [Pack].
func Unpack[T any](data string, value *T) error {
	d := decoder{data: []byte(data)}
	d.value(reflect.ValueOf(value).Elem())
	return d.err
}
