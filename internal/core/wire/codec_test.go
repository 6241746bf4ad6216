package wire

import (
	"reflect"
	"testing"
)

type sample struct {
	Text    string
	Numbers []int64
	Flags   [2]bool
	Port    uint16
	Next    *sample
}

func TestAValueComesBackWholeOrNotAtAll(t *testing.T) {
	want := sample{"a\xff\x00b", []int64{-1, 1 << 62}, [2]bool{false, true}, 443, &sample{Text: "inner"}}
	data := encode(nil, reflect.ValueOf(want))
	var got sample
	if rest, err := decode(data, reflect.ValueOf(&got).Elem()); err != nil || len(rest) > 0 || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	for size := range len(data) {
		if _, err := decode(data[:size], reflect.ValueOf(new(sample)).Elem()); err == nil {
			t.Errorf("%d of %d bytes were accepted", size, len(data))
		}
	}
}
