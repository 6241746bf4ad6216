package proof

import (
	"bytes"
	"regexp"
)

var (
	mailStart   = regexp.MustCompile(`(?m)^From \S+ +[A-Z][a-z]{2} [A-Z][a-z]{2} +\d+ \d\d:\d\d|^From: .*\nDate: .*\nSubject: `)
	mailHeader  = regexp.MustCompile(`\A\s*(From:? |Subject: |Date: |Return-Path: |Received: )`)
	coverLetter = regexp.MustCompile(`\A(?:[^\r\n]+\r?\n)*?Subject: \[[^\]\n]*\b0+/\d+\]`)
	afterStat   = regexp.MustCompile(`(?m)^ \d+ files? changed.*\n(?: .*\n)*\r?\n(diff --git )`)
	gitHeader   = regexp.MustCompile(`(?m)^diff --git .*\n(?:index|old mode|new file|deleted file|similarity|dissimilarity) `)
)

// diffsIn returns the diff of each mail that git format-patch wrote, and any
// other patch whole. git apply would take a diff that a message quotes for part of the patch.
func diffsIn(patch []byte) [][]byte {
	if !mailHeader.Match(patch) {
		return [][]byte{patch}
	}
	var diffs [][]byte
	begin := 0
	for _, next := range append(mailStart.FindAllIndex(patch, -1), []int{len(patch)}) {
		if diff := diffOf(patch[begin:next[0]]); diff != nil {
			diffs = append(diffs, diff)
		}
		begin = next[0]
	}
	if diffs == nil {
		return [][]byte{nil} // For git to refuse.
	}
	return diffs
}

func diffOf(mail []byte) []byte {
	if coverLetter.Match(mail) {
		return nil
	}
	// A message may quote a whole mail, so the last summary of changes is the real one.
	if found := afterStat.FindAllSubmatchIndex(mail, -1); found != nil {
		return mail[found[len(found)-1][2]:]
	}
	if found := gitHeader.FindIndex(mail); found != nil {
		return mail[found[0]:]
	}
	if !bytes.Contains(mail, []byte("\n+++ ")) {
		return nil // An empty commit.
	}
	return mail
}
