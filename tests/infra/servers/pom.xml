<!-- The jars of the Java servers that tests start: HBase with its Thrift server, and Hadoop's HDFS mini-cluster. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>aislemap</groupId>
  <artifactId>test-servers</artifactId>
  <version>1</version>
  <packaging>pom</packaging>

  <profiles>
    <profile>
      <id>hbase</id>
      <dependencies>
        <dependency>
          <groupId>org.apache.hbase</groupId><artifactId>hbase-server</artifactId><version>2.6.4-hadoop3</version>
        </dependency>
        <!-- The Thrift server runs on the HBase and Hadoop jars above, not on those of its own Hadoop 2 build. -->
        <dependency>
          <groupId>org.apache.hbase</groupId><artifactId>hbase-thrift</artifactId><version>2.6.1</version>
          <exclusions>
            <exclusion><groupId>org.apache.hbase</groupId><artifactId>*</artifactId></exclusion>
            <exclusion><groupId>org.apache.hadoop</groupId><artifactId>*</artifactId></exclusion>
          </exclusions>
        </dependency>
        <dependency>
          <groupId>org.slf4j</groupId><artifactId>slf4j-reload4j</artifactId><version>1.7.36</version>
        </dependency>
      </dependencies>
    </profile>

    <profile>
      <id>hdfs</id>
      <dependencies>
        <dependency>
          <groupId>org.apache.hadoop</groupId><artifactId>hadoop-client-minicluster</artifactId><version>3.4.2</version>
        </dependency>
        <!-- WebHDFS needs JAXB, which Java no longer ships. -->
        <dependency>
          <groupId>javax.xml.bind</groupId><artifactId>jaxb-api</artifactId><version>2.3.1</version>
        </dependency>
        <dependency>
          <groupId>org.slf4j</groupId><artifactId>slf4j-reload4j</artifactId><version>1.7.36</version>
        </dependency>
      </dependencies>
    </profile>
  </profiles>
</project>
