// Package wire carries values and descriptors between the supervisor and the
// helper. Both ends are the same binary, so the encoding needs no schema, and
// unlike JSON it keeps strings that are not UTF-8.
package wire

import (
	"encoding/binary"
	"errors"
	"reflect"
)

var errDamaged = errors.New("decode message: it is damaged")

func encode(out []byte, v reflect.Value) []byte {
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			out = encode(out, v.Field(i))
		}
		return out
	case reflect.Slice, reflect.Array:
		out = binary.AppendUvarint(out, uint64(v.Len()))
		for i := range v.Len() {
			out = encode(out, v.Index(i))
		}
		return out
	case reflect.Pointer:
		if v.IsNil() {
			return append(out, 0)
		}
		return encode(append(out, 1), v.Elem())
	case reflect.String:
		return append(binary.AppendUvarint(out, uint64(v.Len())), v.String()...)
	case reflect.Bool:
		if v.Bool() {
			return append(out, 1)
		}
		return append(out, 0)
	case reflect.Int, reflect.Int32, reflect.Int64:
		return binary.AppendUvarint(out, uint64(v.Int()))
	default:
		return binary.AppendUvarint(out, v.Uint())
	}
}

func decode(in []byte, v reflect.Value) (rest []byte, err error) {
	if v.Kind() == reflect.Struct {
		for i := 0; i < v.NumField() && err == nil; i++ {
			in, err = decode(in, v.Field(i))
		}
		return in, err
	}
	n, size := binary.Uvarint(in)
	if size <= 0 {
		return nil, errDamaged
	}
	in = in[size:]
	if counted := v.Kind() == reflect.Slice || v.Kind() == reflect.String; counted && n > uint64(len(in)) {
		return nil, errDamaged
	}
	switch v.Kind() {
	case reflect.Slice:
		v.Grow(int(n))
		v.SetLen(int(n))
		fallthrough
	case reflect.Array:
		for i := 0; i < v.Len() && err == nil; i++ {
			in, err = decode(in, v.Index(i))
		}
	case reflect.Pointer:
		if n != 0 {
			v.Set(reflect.New(v.Type().Elem()))
			return decode(in, v.Elem())
		}
	case reflect.String:
		v.SetString(string(in[:n]))
		in = in[n:]
	case reflect.Bool:
		v.SetBool(n != 0)
	case reflect.Int, reflect.Int32, reflect.Int64:
		v.SetInt(int64(n))
	default:
		v.SetUint(n)
	}
	return in, err
}
