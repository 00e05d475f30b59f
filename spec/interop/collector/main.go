// Runs the OpenTelemetry Collector's OTLP receiver on the address given, and prints each sample that it
// accepts as a line of JSON.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"
	"slices"

	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer/xconsumer"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	"go.opentelemetry.io/collector/receiver/receivertest"
	"go.opentelemetry.io/collector/receiver/xreceiver"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func text(tables pprofile.ProfilesDictionary, index int32) string {
	return tables.StringTable().At(int(index))
}

func rootFirst(tables pprofile.ProfilesDictionary, sample pprofile.Sample) []string {
	names := []string{}
	for _, index := range tables.StackTable().At(int(sample.StackIndex())).LocationIndices().All() {
		for _, line := range tables.LocationTable().At(int(index)).Lines().All() {
			names = append(names, text(tables, tables.FunctionTable().At(int(line.FunctionIndex())).NameStrindex()))
		}
	}
	slices.Reverse(names)
	return names
}

func attributes(tables pprofile.ProfilesDictionary, sample pprofile.Sample) map[string]any {
	values := map[string]any{}
	for _, index := range sample.AttributeIndices().All() {
		attribute := tables.AttributeTable().At(int(index))
		values[text(tables, attribute.KeyStrindex())] = attribute.Value().AsRaw()
	}
	return values
}

func printSamples(_ context.Context, request pprofile.Profiles) error {
	out, tables := json.NewEncoder(os.Stdout), request.Dictionary()
	for _, resource := range request.ResourceProfiles().All() {
		for _, scope := range resource.ScopeProfiles().All() {
			for _, profile := range scope.Profiles().All() {
				for _, sample := range profile.Samples().All() {
					must(0, out.Encode(map[string]any{
						"resource":   resource.Resource().Attributes().AsRaw(),
						"type":       text(tables, profile.SampleType().TypeStrindex()),
						"unit":       text(tables, profile.SampleType().UnitStrindex()),
						"time":       profile.Time().AsTime().Unix(),
						"stack":      rootFirst(tables, sample),
						"attributes": attributes(tables, sample),
						"values":     sample.Values().AsRaw(),
					}))
				}
			}
		}
	}
	return nil
}

func main() {
	background, factory := context.Background(), otlpreceiver.NewFactory().(xreceiver.Factory)
	config := factory.CreateDefaultConfig()
	must(0, confmap.NewFromStringMap(map[string]any{"protocols::http::endpoint": os.Args[1]}).Unmarshal(config))
	receiver := must(factory.CreateProfiles(
		background, receivertest.NewNopSettings(factory.Type()), config, must(xconsumer.NewProfiles(printSamples))))
	must(0, receiver.Start(background, componenttest.NewNopHost()))
	log.Print("ready")
	select {}
}
