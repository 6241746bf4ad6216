//go:build linux && (amd64 || arm64)

package seccomp

func (b *builder) limits() {}
