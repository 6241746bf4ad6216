//go:build !linux

package doctor

func (*Facts) askKernel() {}
