package job

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/confine/confine/internal/text"
	"github.com/confine/confine/internal/tree"
)

// Files are what a request puts in its root, by path.
type Files map[string]File

// File is a JSON string, or an object with "base64" and perhaps "mode".
type File struct {
	content string
	binary  bool
	// mode is octal, or empty for the default.
	mode string
}

type binaryFile struct {
	Base64 []byte `json:"base64"`
	Mode   string `json:"mode,omitempty"`
}

// MarshalJSON keeps the form in which the file was given.
func (f File) MarshalJSON() ([]byte, error) {
	if !f.binary {
		return json.Marshal(f.content)
	}
	return json.Marshal(binaryFile{[]byte(f.content), f.mode})
}

// UnmarshalJSON names the file that is at fault.
func (f *Files) UnmarshalJSON(data []byte) error {
	var values map[string]json.RawMessage
	if json.Unmarshal(data, &values) != nil {
		return errors.New("files: want an object from paths to contents")
	}
	*f = make(Files, len(values))
	for name, value := range values {
		file, err := parseFile(value)
		if err != nil {
			return fmt.Errorf("files: %.100q: %w", name, err)
		}
		(*f)[name] = file
	}
	return nil
}

func parseFile(value json.RawMessage) (file File, err error) {
	if value[0] == '"' {
		err = json.Unmarshal(value, &file.content)
		return file, err
	}
	if value[0] != '{' {
		return file, fmt.Errorf(`want a string or {"base64": ...}, got %.20s`, value)
	}
	members, err := text.Members("the file", value)
	if err != nil {
		return file, err
	}
	for _, m := range members {
		var given string
		switch {
		case m.Key != "base64" && m.Key != "mode":
			return file, fmt.Errorf("unknown key %.40q: a file takes base64, mode", m.Key)
		case m.Value[0] != '"' || json.Unmarshal(m.Value, &given) != nil:
			return file, fmt.Errorf("%s: want a string, got %.20s", m.Key, m.Value)
		case m.Key == "mode":
			file.mode = given
			_, err = parseMode(given)
		default:
			var content []byte
			content, err = base64.StdEncoding.DecodeString(given)
			file.content, file.binary = string(content), true
		}
		if err != nil {
			return file, err
		}
	}
	if !file.binary {
		return file, errors.New("base64 is missing")
	}
	return file, nil
}

func parseMode(octal string) (fs.FileMode, error) {
	mode, err := strconv.ParseUint(octal, 8, 12)
	if err != nil {
		return 0, fmt.Errorf(`mode: want octal permissions such as "755", got %.20q`, octal)
	}
	if fs.FileMode(mode) > fs.ModePerm {
		return 0, fmt.Errorf("mode: %.20s has a setuid, setgid or sticky bit", octal)
	}
	return fs.FileMode(mode), nil
}

func (f Files) contents() map[string]string {
	contents := make(map[string]string, len(f))
	for name, file := range f {
		contents[name] = file.content
	}
	return contents
}

// write fills a new folder, in which nothing has run.
func (f Files) write(dir string) error {
	if err := tree.WriteFiles(dir, f.contents()); err != nil {
		return err
	}
	for name, file := range f {
		if file.mode == "" {
			continue
		}
		mode, err := parseMode(file.mode)
		if err == nil {
			err = os.Chmod(filepath.Join(dir, name), mode)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
