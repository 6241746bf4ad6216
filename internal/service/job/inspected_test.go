package job

import (
	"testing"

	"github.com/confine/confine"
)

func TestAHostOfASecretOrARuleCannotBeTheService(t *testing.T) {
	for _, policy := range []confine.Policy{{Secrets: []string{"TOKEN@a.test:4222"}}, {AllowHTTP: []string{"GET a.test:4222/b:1"}}} {
		r := Runner{ceiling: confine.Command{Policy: policy}}
		if !r.GrantsPorts() || r.CheckPorts([]int{4222}) == nil || r.CheckPorts([]int{1, 443}) != nil {
			t.Errorf("%+v", policy)
		}
	}
}
