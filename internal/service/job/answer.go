package job

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/confine/confine"
)

const (
	// maxAnswer bounds the JSON of a whole batch.
	maxAnswer = 32 << 20
	// minShare is kept for each result to come, so that no case can crowd out a later one's verdict.
	minShare = 16 << 10
	// noteRoom is the part of a share that is kept for saying what was cut.
	noteRoom = 8 << 10
	// escapeLen is the most that one byte becomes in JSON.
	escapeLen = len(`\u0000`)
)

var errAnswerFull = fmt.Errorf("a batch's answer holds at most %d MiB", maxAnswer>>20)

// withFiles encodes a result, with what globs match in root if they are not nil.
// expected says that a glob which matches nothing deserves a warning.
func withFiles(ctx context.Context, result confine.Result, root string, globs Globs, room int64, expected bool) json.RawMessage {
	if globs == nil {
		return encode(result)
	}
	found := &collection{files: map[string]binaryFile{}}
	if result.Started {
		found = collect(ctx, root, globs, room)
		if expected {
			found.noteUnmatched(globs)
		}
	}
	result.Warnings = slices.Concat(result.Warnings, found.omissions())
	files, _ := json.Marshal(found.files) // Strings and bytes cannot fail.
	text := encode(result)
	return slices.Concat(text[:len(text)-1], []byte(`,"files":`), files, []byte("}"))
}

// fit cuts a result, before it is encoded, until its JSON takes at most room. It returns the room that is left.
func fit(result confine.Result, room int64) (confine.Result, int64) {
	stdout, stderr := result.Stdout, result.Stderr
	result.Stdout, result.Stderr = nil, nil
	listed := len(result.Denials) + len(result.Warnings)
	bare := int64(len(encode(result)))
	for bare > room/2 && len(result.Denials)+len(result.Warnings) > 0 {
		result.Denials, result.Warnings = result.Denials[:len(result.Denials)/2], result.Warnings[:len(result.Warnings)/2]
		bare = int64(len(encode(result)))
	}
	if bare > room/2 && result.Reason != nil { // It may quote the request.
		reason := confine.Reason{Code: result.Reason.Code, Message: fmt.Sprintf("%.200s...", result.Reason.Message)}
		result.Reason = &reason
		bare = int64(len(encode(result)))
	}
	if lost := listed - len(result.Denials) - len(result.Warnings); lost > 0 {
		result.Warnings = append(slices.Clip(result.Warnings), fmt.Sprintf("%d denials and warnings are left out: %v", lost, errAnswerFull))
	}
	room -= bare
	// Either stream may have what the other leaves of its half.
	_, errCost := head(stderr, room/2)
	var outCost int64
	result.Stdout, outCost = head(stdout, room-errCost)
	result.Stderr, errCost = head(stderr, room-outCost)
	if len(result.Stdout) < len(stdout) || len(result.Stderr) < len(stderr) {
		result.Truncated = true
		result.Warnings = append(slices.Clip(result.Warnings), fmt.Sprintf("the output is cut short: %v", errAnswerFull))
	}
	return result, room - outCost - errCost
}

// head returns as much of stream as is sure to fit in room as JSON, and the most that it takes there.
func head(stream []byte, room int64) (_ []byte, cost int64) {
	var beside int64 // A stream that is not UTF-8 is given in base64 as well.
	if !utf8.Valid(stream) {
		beside = 2
	}
	for at := 0; at < len(stream); {
		r, size := utf8.DecodeRune(stream[at:])
		next := beside * int64(size)
		switch {
		case r == '\n' || r == '"' || r == '\\':
			next += 2
		case r >= ' ' && r <= '~' && r != '<' && r != '>' && r != '&':
			next++
		case size == utf8.UTFMax:
			next += 2 * int64(escapeLen)
		default:
			next += int64(escapeLen)
		}
		if cost+next > room {
			return stream[:at], cost
		}
		at, cost = at+size, cost+next
	}
	return stream, cost
}
