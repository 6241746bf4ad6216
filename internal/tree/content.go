package tree

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"io"
	"os"
)

// eachExtent calls visit for each stretch of the first size bytes of file that
// is not a hole, so that a sparse file costs what it holds and not what it claims.
func eachExtent(file *os.File, size int64, visit func(start, end int64) error) error {
	for at := int64(0); at < size; {
		start, end := nextExtent(file, at, size)
		if start >= size {
			break
		}
		if err := visit(start, end); err != nil {
			return err
		}
		at = end
	}
	return nil
}

func copyContent(dst, src *os.File) error {
	if reflink(dst, src) {
		return nil
	}
	info, err := src.Stat()
	if err != nil {
		return err
	}
	var copied int64
	err = eachExtent(src, info.Size(), func(start, end int64) error {
		copied = end
		for _, file := range []*os.File{src, dst} {
			if _, err := file.Seek(start, io.SeekStart); err != nil {
				return err
			}
		}
		_, err := io.CopyN(dst, src, end-start)
		return err
	})
	if err != nil || copied == info.Size() {
		return err
	}
	return dst.Truncate(info.Size()) // The file ends in a hole.
}

// Digest identifies the content of a regular file. It is the SHA-256 of the
// size and of each block that is not all zeros, with its offset, so it does not
// depend on where the holes are.
func Digest(root *os.Root, name string) (string, error) {
	const blockSize = 4096
	file, err := Open(root, name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	size, sum := info.Size(), sha256.New()
	sum.Write(binary.BigEndian.AppendUint64(nil, uint64(size)))
	var zeros [blockSize]byte
	buffer, at := make([]byte, min(size, 32*blockSize)), int64(0)
	err = eachExtent(file, size, func(start, end int64) error {
		for at = max(at, start-start%blockSize); at < end; {
			chunk := buffer[:min(int64(len(buffer)), size-at)]
			if _, err := file.ReadAt(chunk, at); err != nil {
				return err
			}
			for len(chunk) > 0 {
				block := chunk[:min(blockSize, len(chunk))]
				if !bytes.Equal(block, zeros[:len(block)]) {
					sum.Write(binary.BigEndian.AppendUint64(nil, uint64(at)))
					sum.Write(block)
				}
				chunk, at = chunk[len(block):], at+int64(len(block))
			}
		}
		return nil
	})
	return hex.EncodeToString(sum.Sum(nil)), err
}
