//go:build unix

package service_test

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/confine/confine/internal/service/schema"
)

type response struct {
	Ref     string `json:"$ref"`
	Content map[string]struct{ Schema *jsonschema.Schema }
}

// described maps "METHOD PATH CODE" to the schema of its JSON, or to nil for another type.
var described = sync.OnceValue(func() map[string]*jsonschema.Resolved {
	text := []byte(strings.ReplaceAll(string(schema.OpenAPI), "#/components/schemas/", "#/$defs/"))
	type description struct {
		Paths      map[string]map[string]struct{ Responses map[string]response }
		Components struct {
			Responses map[string]response
			Schemas   map[string]*jsonschema.Schema
		}
	}
	doc, all := decode[description](text), map[string]*jsonschema.Resolved{}
	for path, methods := range doc.Paths {
		for method, operation := range methods {
			for code, answer := range operation.Responses {
				if name, ok := strings.CutPrefix(answer.Ref, "#/components/responses/"); ok {
					answer = doc.Components.Responses[name]
				}
				key := strings.ToUpper(method) + " " + path + " " + code
				all[key] = nil
				if body := answer.Content["application/json"].Schema; body != nil {
					all[key] = must((&jsonschema.Schema{AllOf: []*jsonschema.Schema{body}, Defs: doc.Components.Schemas}).Resolve(nil))
				}
			}
		}
	}
	return all
})

func answerKey(route string, code int) string {
	if method, _, ok := strings.Cut(route, " /v1/jobs/"); ok {
		route = method + " /v1/jobs/{id}"
	}
	return route + " " + strconv.Itoa(code)
}

// conforms checks an answer against the OpenAPI description.
func conforms(route string, code int, text []byte) error {
	body, ok := described()[answerKey(route, code)]
	if !ok {
		return fmt.Errorf("the description has no such answer")
	} else if body == nil {
		return nil
	}
	var value any
	if err := json.Unmarshal(text, &value); err != nil {
		return err
	}
	return body.Validate(value)
}
