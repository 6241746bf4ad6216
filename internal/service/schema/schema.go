// Package schema holds the OpenAPI description. The keys that a request may
// have, and the schemas of the MCP tools, are read from it.
package schema

import (
	_ "embed"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// OpenAPI is the description of the HTTP API.
//
//go:embed openapi.json
var OpenAPI []byte

// Name is the name of one of the description's schemas.
type Name string

// The schemas that the routes and the MCP tools read.
const (
	RunRequest     Name = "RunRequest"
	BatchRequest   Name = "BatchRequest"
	FindingRequest Name = "FindingRequest"
	Result         Name = "Result"
	Answer         Name = "Answer"
)

// Get returns a new copy of a schema, which stands alone, less the properties in omit.
func Get(name Name, omit ...string) *jsonschema.Schema {
	var doc struct {
		Components struct{ Schemas map[Name]*jsonschema.Schema }
	}
	if err := json.Unmarshal(OpenAPI, &doc); err != nil {
		panic(err) // The file is part of the program, and every test reads it.
	}
	schema := doc.Components.Schemas[name]
	for key, property := range schema.Properties {
		if shared, ok := strings.CutPrefix(property.Ref, "#/components/schemas/RunRequest/properties/"); ok {
			schema.Properties[key] = doc.Components.Schemas[RunRequest].Properties[shared]
		}
	}
	for _, key := range omit {
		delete(schema.Properties, key)
	}
	return schema
}

// Keys returns the sorted names of the schemas' properties.
func Keys(schemas ...*jsonschema.Schema) []string {
	var keys []string
	for _, schema := range schemas {
		keys = slices.AppendSeq(keys, maps.Keys(schema.Properties))
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}
